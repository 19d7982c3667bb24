`default_nettype none

// One layer of Algorithm 9 (NTT) or 10 (its inverse): the one whose `len` is 128 >> Layer.
// A pair is {f[j + len], f[j]}, and bits 5 down to 6 - Layer of the cycle number its block.
// The latency is five cycles.
module pq_mlkem_butterfly #(
    parameter int Layer   = 0,
    parameter bit Inverse = 1'b0
) (
    input  wire         clk,
    input  wire         rst,
    input  wire         valid_i,
    input  wire  [23:0] pair_i,
    output logic        valid_o,
    output logic [23:0] pair_o
);
  localparam int Blocks = 1 << Layer;

  wire [11:0] zetas[64];
  for (genvar n = 0; n < 64; n++) begin : g_zeta
    localparam int Block = n >> (6 - Layer);
    localparam int Zeta = pq_mlkem_pkg::zeta(Inverse ? 2 * Blocks - 1 - Block : Blocks + Block);
    assign zetas[n] = 12'(Zeta);
  end

  logic [5:0] cycle;
  wire [5:0] next_cycle = rst ? '0 : cycle + 6'(valid_i);
  always_ff @(posedge clk) cycle <= next_cycle;

  logic [11:0] plain, factor, zeta, late_plain, product;
  pq_mlkem_multiply multiply (.clk, .a_i(factor), .b_i(zeta), .product_o(product));
  pq_mlkem_delay #(.Cycles(4)) bypass (.clk, .data_i(plain), .data_o(late_plain));
  pq_mlkem_valid_delay #(.Cycles(5)) valid (.clk, .rst, .valid_i, .valid_o);

  if (Inverse) begin : g_inverse
    always_ff @(posedge clk) begin
      plain  <= pq_mlkem_pkg::add(pair_i[11:0], pair_i[23:12]);
      factor <= pq_mlkem_pkg::subtract(pair_i[23:12], pair_i[11:0]);
      zeta   <= zetas[cycle];
    end
    assign pair_o = {product, late_plain};
  end else begin : g_forward
    assign {factor, plain} = pair_i;
    always_ff @(posedge clk) begin
      zeta   <= zetas[next_cycle];
      pair_o <= {pq_mlkem_pkg::subtract(late_plain, product), pq_mlkem_pkg::add(late_plain, product)};
    end
  end
endmodule

`default_nettype wire
