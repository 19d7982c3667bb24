`default_nettype none

// Four ring oscillators, of 5, 7, 9 and 11 stages, each with a raw tap, and their pooled output,
// on AXI-Lite. docs/internals/cores.md gives the registers.
module pq_trng (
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
    input  wire         s_axi_rready
);
  // A page is 256 bytes. Page 0 has the id, 1 to 4 the rings, and 5 the pooled output.
  localparam logic [11:0]
      Id = 12'h000, Version = 12'h004, PoolStatus = 12'h500, PoolData = 12'h504, PoolClear = 12'h508;

  logic write, read;
  logic [11:0] write_addr, read_addr;
  logic [15:0] write_data, unused_write_data;
  logic [31:0] read_data;

  pq_axil_slave u_registers (
      .*,
      .write_o(write),
      .write_addr_o(write_addr),
      .write_data_o({unused_write_data, write_data}),
      .read_o(read),
      .read_addr_o(read_addr),
      .read_data_i(read_data)
  );

  logic [3:0] healthy, strobe, sample;
  logic [127:0] pages;

  for (genvar i = 0; i < 4; i++) begin : g_channel
    pq_trng_channel #(.Stages(5 + 2 * i)) u_channel (
        .clk_i(aclk),
        .reset_i(!aresetn),
        .write_i(write && write_addr[11:8] == 4'(i + 1)),
        .write_addr_i(write_addr[7:0]),
        .write_data_i(write_data),
        .read_i(read && read_addr[11:8] == 4'(i + 1)),
        .read_addr_i(read_addr[7:0]),
        .read_data_o(pages[32*i+:32]),
        .healthy_o(healthy[i]),
        .strobe_o(strobe[i]),
        .sample_o(sample[i])
    );
  end

  logic pool_valid, pool_bit, pool_overflow;
  logic [31:0] pool_word;
  logic [6:0] pool_words;
  wire pool_failed = !(&healthy);

  pq_trng_pooling u_pooling (
      .clk_i(aclk),
      .healthy_i(healthy),
      .strobe_i(strobe),
      .sample_i(sample),
      .valid_o(pool_valid),
      .bit_o(pool_bit)
  );

  pq_trng_fifo u_pool_fifo (
      .clk_i(aclk),
      .clear_i(pool_failed || write && write_addr == PoolClear && write_data[0]),
      .valid_i(pool_valid),
      .bit_i(pool_bit),
      .word_o(pool_word),
      .pop_i(read && read_addr == PoolData),
      .level_o(pool_words),
      .overflow_o(pool_overflow)
  );

  always_comb begin
    case (read_addr[11:8])
      4'd1: read_data = pages[31:0];
      4'd2: read_data = pages[63:32];
      4'd3: read_data = pages[95:64];
      4'd4: read_data = pages[127:96];
      default:
      case (read_addr)
        Id: read_data = "PQRN";
        Version: read_data = 32'h0001_0000;
        // As a ring's status, with the sum of their stages.
        PoolStatus: read_data = {8'd32, 12'd0, 2'b10, pool_failed, pool_overflow, 1'b0, pool_words};
        PoolData: read_data = pool_word;
        default: read_data = '0;
      endcase
    endcase
  end
endmodule

`default_nettype wire
