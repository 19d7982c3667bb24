`default_nettype none

// AES-256-GCM on AXI-Stream, with its keys set through AXI-Lite. docs/internals/cores.md gives the registers
// and the packet format.
module pq_gcm (
    input wire aclk,
    input wire aresetn,

    input  wire  [11:0] s_axi_awaddr,
    input  wire         s_axi_awvalid,
    output logic        s_axi_awready,
    input  wire  [31:0] s_axi_wdata,
    input  wire  [ 3:0] s_axi_wstrb,
    input  wire         s_axi_wvalid,
    output logic        s_axi_wready,
    output logic [ 1:0] s_axi_bresp,
    output logic        s_axi_bvalid,
    input  wire         s_axi_bready,
    input  wire  [11:0] s_axi_araddr,
    input  wire         s_axi_arvalid,
    output logic        s_axi_arready,
    output logic [31:0] s_axi_rdata,
    output logic [ 1:0] s_axi_rresp,
    output logic        s_axi_rvalid,
    input  wire         s_axi_rready,

    // Packets are whole words, so the input needs no TKEEP.
    input  wire  [31:0] s_axis_tdata,
    input  wire         s_axis_tlast,
    input  wire         s_axis_tvalid,
    output logic        s_axis_tready,

    output logic [31:0] m_axis_tdata,
    output logic [ 3:0] m_axis_tkeep,
    output logic        m_axis_tlast,
    output logic        m_axis_tvalid,
    input  wire         m_axis_tready
);
  localparam logic [11:0]
      Id = 12'h00, Version = 12'h04, Control = 12'h08, Status = 12'h0c, KeyWord = 12'h10,
      KeyLoad = 12'h14, KeyWipe = 12'h18, KeyValid = 12'h1c;

  logic write, unused_read, hold_q, keys_busy;
  logic [11:0] write_addr, read_addr;
  logic [31:0] write_data, read_data, slots_valid;

  pq_axil_slave u_registers (
      .*,
      .write_o(write),
      .write_addr_o(write_addr),
      .write_data_o(write_data),
      .read_o(unused_read),
      .read_addr_o(read_addr),
      .read_data_i(read_data)
  );

  always_comb begin
    case (read_addr)
      Id: read_data = "PQGC";
      Version: read_data = 32'h0001_0000;
      Control: read_data = {31'd0, hold_q};
      Status: read_data = {31'd0, keys_busy};
      KeyValid: read_data = slots_valid;
      default: read_data = '0;
    endcase
  end

  always_ff @(posedge aclk) begin
    if (write && write_addr == Control) hold_q <= write_data[0];
    // The input may be in mid-packet after a reset, so the streams stay off until the driver has
    // reset the DMA engine too.
    if (!aresetn) hold_q <= 1'b1;
  end

  logic [4:0] slot;
  logic [3:0] round;
  logic [127:0] round_key;

  pq_gcm_keys u_keys (
      .clk_i(aclk),
      .reset_i(!aresetn),
      .word_valid_i(write && write_addr == KeyWord),
      .word_i(write_data),
      .load_i(write && write_addr == KeyLoad),
      .load_slot_i(write_data[4:0]),
      .wipe_i(write && write_addr == KeyWipe ? write_data : '0),
      .valid_o(slots_valid),
      .busy_o(keys_busy),
      .slot_i(slot),
      .round_i(round),
      .round_key_o(round_key)
  );

  logic [31:0] out_data;
  logic out_last, out_valid, out_ready;

  pq_gcm_packet u_packet (
      .clk_i(aclk),
      .reset_i(hold_q),
      .in_data_i(s_axis_tdata),
      .in_last_i(s_axis_tlast),
      .in_valid_i(s_axis_tvalid),
      .in_ready_o(s_axis_tready),
      .out_data_o(out_data),
      .out_last_o(out_last),
      .out_valid_o(out_valid),
      .out_ready_i(out_ready),
      .slots_valid_i(slots_valid),
      .slot_o(slot),
      .round_o(round),
      .round_key_i(round_key)
  );

  // Between beats the data would be bare keystream or tag, so it is kept off the wires.
  pq_axis_skid u_output (
      .clk_i(aclk),
      .reset_i(hold_q),
      .in_data_i(out_valid ? {out_last, out_data} : '0),
      .in_valid_i(out_valid),
      .in_ready_o(out_ready),
      .out_data_o({m_axis_tlast, m_axis_tdata}),
      .out_valid_o(m_axis_tvalid),
      .out_ready_i(m_axis_tready)
  );

  assign m_axis_tkeep = '1;

`ifdef FORMAL
  // CONTROL holds the streams in reset, and so does `aresetn`, a cycle later.
  pq_handshake_rules #(.Width(37)) rules (
      .clk_i(aclk), .reset_i(hold_q), .valid_i(m_axis_tvalid), .ready_i(m_axis_tready),
      .data_i({m_axis_tlast, m_axis_tkeep, m_axis_tdata})
  );
`endif
endmodule

`default_nettype wire
