`default_nettype none

// a b mod q, in four cycles.
module pq_mlkem_multiply (
    input  wire         clk,
    input  wire  [11:0] a_i,
    input  wire  [11:0] b_i,
    output logic [11:0] product_o
);
  logic [23:0] product;

  always_ff @(posedge clk) product <= 24'(a_i) * 24'(b_i);

  pq_mlkem_reduce reduce (.clk, .x_i({1'b0, product}), .x_o(product_o));
endmodule

`default_nettype wire
