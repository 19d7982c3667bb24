`default_nettype none

// AXI4-Lite slave for a block of 32-bit registers: one strobe per write and per read.
//
// Registers are written whole. A write with a partial strobe draws SLVERR and has no effect, so
// that half a key word can never pass for a whole one. No output depends combinationally on an
// input (AMBA AXI, A3.1.1).
module pq_axil_slave #(
    parameter int AddrBits = 12
) (
    input wire aclk,
    input wire aresetn,

    input  wire  [AddrBits-1:0] s_axi_awaddr,
    input  wire                 s_axi_awvalid,
    output logic                s_axi_awready,
    input  wire  [        31:0] s_axi_wdata,
    input  wire  [         3:0] s_axi_wstrb,
    input  wire                 s_axi_wvalid,
    output logic                s_axi_wready,
    output logic [         1:0] s_axi_bresp,
    output logic                s_axi_bvalid,
    input  wire                 s_axi_bready,
    input  wire  [AddrBits-1:0] s_axi_araddr,
    input  wire                 s_axi_arvalid,
    output logic                s_axi_arready,
    output logic [        31:0] s_axi_rdata,
    output logic [         1:0] s_axi_rresp,
    output logic                s_axi_rvalid,
    input  wire                 s_axi_rready,

    // Addresses are byte offsets. Address and data are valid while the strobe is high.
    output logic                write_o,
    output logic [AddrBits-1:0] write_addr_o,
    output logic [        31:0] write_data_o,
    // read_data_i is a combinational function of read_addr_o, and is taken while read_o is high.
    output logic                read_o,
    output logic [AddrBits-1:0] read_addr_o,
    input  wire  [        31:0] read_data_i
);
  localparam logic [1:0] Okay = 2'b00, SlaveError = 2'b10;

  assign s_axi_wready = s_axi_awready;
  assign s_axi_rresp = Okay;

  assign write_o = s_axi_awready && &s_axi_wstrb;
  assign write_addr_o = s_axi_awaddr;
  assign write_data_o = s_axi_wdata;
  assign read_o = s_axi_arready;
  assign read_addr_o = s_axi_araddr;

  always_ff @(posedge aclk) begin
    s_axi_awready <= s_axi_awvalid && s_axi_wvalid && !s_axi_awready && !s_axi_bvalid;
    if (s_axi_awready) begin
      s_axi_bvalid <= 1'b1;
      s_axi_bresp  <= write_o ? Okay : SlaveError;
    end else if (s_axi_bready) begin
      s_axi_bvalid <= 1'b0;
    end

    s_axi_arready <= s_axi_arvalid && !s_axi_arready && !s_axi_rvalid;
    if (s_axi_arready) begin
      s_axi_rvalid <= 1'b1;
      s_axi_rdata  <= read_data_i;
    end else if (s_axi_rready) begin
      s_axi_rvalid <= 1'b0;
    end

    if (!aresetn) begin
      s_axi_awready <= 1'b0;
      s_axi_bvalid  <= 1'b0;
      s_axi_arready <= 1'b0;
      s_axi_rvalid  <= 1'b0;
    end
  end

`ifdef FORMAL
  pq_axil_rules rules (.*);
`endif
endmodule

`default_nettype wire
