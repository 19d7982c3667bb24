`default_nettype none

// AXI4-Lite at a slave's port (AMBA AXI, A3): assumes the master's rules and asserts the slave's.
module pq_axil_rules (
    input wire aclk,
    input wire aresetn,

    input wire [11:0] s_axi_awaddr,
    input wire        s_axi_awvalid,
    input wire        s_axi_awready,
    input wire [31:0] s_axi_wdata,
    input wire [ 3:0] s_axi_wstrb,
    input wire        s_axi_wvalid,
    input wire        s_axi_wready,
    input wire [ 1:0] s_axi_bresp,
    input wire        s_axi_bvalid,
    input wire        s_axi_bready,
    input wire [11:0] s_axi_araddr,
    input wire        s_axi_arvalid,
    input wire        s_axi_arready,
    input wire [31:0] s_axi_rdata,
    input wire [ 1:0] s_axi_rresp,
    input wire        s_axi_rvalid,
    input wire        s_axi_rready
);
  localparam logic [1:0] ExclusiveOkay = 2'b01;

  pq_handshake_rules #(.Width(12), .Assumed(1'b1)) aw (
      .clk_i(aclk), .reset_i(!aresetn), .valid_i(s_axi_awvalid), .ready_i(s_axi_awready), .data_i(s_axi_awaddr)
  );
  pq_handshake_rules #(.Width(36), .Assumed(1'b1)) w (
      .clk_i(aclk), .reset_i(!aresetn), .valid_i(s_axi_wvalid), .ready_i(s_axi_wready),
      .data_i({s_axi_wstrb, s_axi_wdata})
  );
  pq_handshake_rules #(.Width(12), .Assumed(1'b1)) ar (
      .clk_i(aclk), .reset_i(!aresetn), .valid_i(s_axi_arvalid), .ready_i(s_axi_arready), .data_i(s_axi_araddr)
  );
  pq_handshake_rules #(.Width(2)) b (
      .clk_i(aclk), .reset_i(!aresetn), .valid_i(s_axi_bvalid), .ready_i(s_axi_bready), .data_i(s_axi_bresp)
  );
  pq_handshake_rules #(.Width(34)) r (
      .clk_i(aclk), .reset_i(!aresetn), .valid_i(s_axi_rvalid), .ready_i(s_axi_rready),
      .data_i({s_axi_rresp, s_axi_rdata})
  );

  // Requests that have been taken and not answered, and those that could have been taken.
  logic [1:0] addresses, words, reads;
  logic write_waited, read_waited;
  logic started = 1'b0;
  wire answered = s_axi_bvalid && s_axi_bready;

  always_ff @(posedge aclk) begin
    started <= 1'b1;
    addresses <= addresses + 2'(s_axi_awvalid && s_axi_awready) - 2'(answered);
    words <= words + 2'(s_axi_wvalid && s_axi_wready) - 2'(answered);
    reads <= reads + 2'(s_axi_arvalid && s_axi_arready) - 2'(s_axi_rvalid && s_axi_rready);
    write_waited <= s_axi_awvalid && s_axi_wvalid && !s_axi_awready && !s_axi_bvalid;
    read_waited <= s_axi_arvalid && !s_axi_arready && !s_axi_rvalid;
    if (!aresetn) {addresses, words, reads, write_waited, read_waited} <= '0;
  end

  always_comb begin
    if (!started) assume (!aresetn);
    if (started) begin
      // A3.3.1: a response follows its request, and each request has exactly one.
      assert (addresses == 2'(s_axi_bvalid) && words == addresses);
      assert (reads == 2'(s_axi_rvalid));
      // The slave never hangs the bus: with no response waiting, it takes a request in a cycle.
      assert (!write_waited || s_axi_awready && s_axi_wready);
      assert (!read_waited || s_axi_arready);
      // B1.1.1
      assert (!s_axi_bvalid || s_axi_bresp != ExclusiveOkay);
      assert (!s_axi_rvalid || s_axi_rresp != ExclusiveOkay);
    end
  end
endmodule

`default_nettype wire
