`default_nettype none

// The AES-GCM core with its key words and its input stream left to the solver, which chooses them
// apart for each of two copies.
module pq_gcm_with_secrets (
    input wire aclk,
    input wire aresetn,

    input  wire [11:0] s_axi_awaddr,
    input  wire        s_axi_awvalid,
    input  wire [31:0] public_wdata,
    input  wire [ 3:0] s_axi_wstrb,
    input  wire        s_axi_wvalid,
    input  wire        s_axi_bready,
    input  wire [11:0] s_axi_araddr,
    input  wire        s_axi_arvalid,
    output wire [31:0] s_axi_rdata,
    input  wire        s_axi_rready,
    input  wire        s_axis_tlast,
    input  wire        s_axis_tvalid,
    input  wire        m_axis_tready
);
  localparam logic [11:0] KeyWord = 12'h10;

  (* anyseq *) wire [31:0] key_word, s_axis_tdata;
  wire [31:0] s_axi_wdata = s_axi_awaddr == KeyWord ? key_word : public_wdata;

  wire [31:0] m_axis_tdata;
  wire [3:0] m_axis_tkeep;
  wire [1:0] s_axi_bresp, s_axi_rresp;
  wire s_axi_awready, s_axi_wready, s_axi_bvalid, s_axi_arready, s_axi_rvalid;
  wire s_axis_tready, m_axis_tlast, m_axis_tvalid;
  pq_gcm core (.*);
endmodule

`default_nettype wire
