`default_nettype none

// Puts the core that the macro CORE names behind three pins, for place and route. Every input
// comes from a flip-flop and every output goes to one, as beside a register slice, and each
// reaches a pin, so that synthesis can remove nothing. STREAM_BYTES is the width of the core's
// streams, if it has any.
module pq_timing_harness (
    input  wire  clk_i,
    input  wire  serial_i,
    output logic serial_o
);
  wire aclk;
  BUFG u_clock (.I(clk_i), .O(aclk));

  wire aresetn;
  wire [11:0] s_axi_awaddr, s_axi_araddr;
  wire [31:0] s_axi_wdata, s_axi_rdata;
  wire [3:0] s_axi_wstrb;
  wire [1:0] s_axi_bresp, s_axi_rresp;
  wire s_axi_awvalid, s_axi_awready, s_axi_wvalid, s_axi_wready, s_axi_bvalid, s_axi_bready;
  wire s_axi_arvalid, s_axi_arready, s_axi_rvalid, s_axi_rready;

`ifdef STREAM_BYTES
  localparam int StreamBits = 9 * `STREAM_BYTES + 3;
`else
  localparam int StreamBits = 1;
`endif
  logic [65+StreamBits:0] inputs_q;
  logic [40+StreamBits:0] outputs_q, signature_q;
  wire [StreamBits-1:0] stream_outputs;
  assign {aresetn, s_axi_awaddr, s_axi_araddr, s_axi_wdata, s_axi_wstrb, s_axi_awvalid,
          s_axi_wvalid, s_axi_bready, s_axi_arvalid, s_axi_rready} = inputs_q[65:0];

`ifdef STREAM_BYTES
  wire [8*`STREAM_BYTES-1:0] s_axis_tdata, m_axis_tdata;
  wire [`STREAM_BYTES-1:0] s_axis_tkeep, m_axis_tkeep;
  wire s_axis_tlast, s_axis_tvalid, s_axis_tready, m_axis_tlast, m_axis_tvalid, m_axis_tready;
  assign {s_axis_tkeep, s_axis_tdata, s_axis_tlast, s_axis_tvalid, m_axis_tready} =
      inputs_q[66+:StreamBits];
  assign stream_outputs = {m_axis_tkeep, m_axis_tdata, m_axis_tlast, m_axis_tvalid, s_axis_tready};
`else
  assign stream_outputs = '0;
`endif

  `CORE u_core (.*);

  always_ff @(posedge aclk) begin
    inputs_q <= {inputs_q[64+StreamBits:0], serial_i};
    outputs_q <= {stream_outputs, s_axi_rdata, s_axi_bresp, s_axi_rresp, s_axi_awready,
                  s_axi_wready, s_axi_bvalid, s_axi_arready, s_axi_rvalid};
    signature_q <= {signature_q[39+StreamBits:0], 1'b0} ^ outputs_q;
  end
  assign serial_o = signature_q[40+StreamBits];
endmodule

`default_nettype wire
