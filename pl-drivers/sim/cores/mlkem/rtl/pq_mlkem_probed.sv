`default_nettype none

// For simulation only: pq_mlkem, and a probe. A read of the last register hands the simulator's
// whole state, every flip-flop and memory of the core, to src/probe.rs.
module pq_mlkem_probed (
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

    input  wire  [63:0] s_axis_tdata,
    input  wire  [ 7:0] s_axis_tkeep,
    input  wire         s_axis_tlast,
    input  wire         s_axis_tvalid,
    output logic        s_axis_tready,

    output logic [63:0] m_axis_tdata,
    output logic [ 7:0] m_axis_tkeep,
    output logic        m_axis_tlast,
    output logic        m_axis_tvalid,
    input  wire         m_axis_tready
);
  pq_mlkem core (.*);

  always_ff @(posedge aclk) begin
    if (aresetn && s_axi_arvalid && s_axi_arready && s_axi_araddr == 12'hffc)
      $c("pq_mlkem_probe(vlSymsp, sizeof(*vlSymsp));");
  end

`systemc_header
  extern "C" void pq_mlkem_probe(const void* state, size_t len);
`verilog
endmodule

`default_nettype wire
