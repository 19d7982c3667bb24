`default_nettype none

// The inverse NTT (Algorithm 10): pq_mlkem_ntt backwards, and then the scaling by 1 / 128.
//
// Pairs enter evens first and without a gap, and leave in order 230 cycles later.
module pq_mlkem_inverse_ntt (
    input  wire         clk,
    input  wire         rst,
    input  wire         valid_i,
    input  wire  [23:0] pair_i,
    output logic        valid_o,
    output logic [23:0] pair_o
);
  localparam logic [11:0] Scale = 12'd3303;

  wire valid[8];
  wire [23:0] pair[8];

  pq_mlkem_commutator #(.Bit(6)) split (
      .clk, .rst,
      .valid_i, .pair_i,
      .valid_o(valid[7]), .pair_o(pair[7])
  );

  for (genvar layer = 0; layer < 7; layer++) begin : g_layer
    wire mixed_valid;
    wire [23:0] mixed;
    pq_mlkem_butterfly #(.Layer(layer), .Inverse(1'b1)) butterfly (
        .clk, .rst,
        .valid_i(valid[layer+1]), .pair_i(pair[layer+1]),
        .valid_o(mixed_valid), .pair_o(mixed)
    );
    pq_mlkem_commutator #(.Bit(6 - layer)) commutator (
        .clk, .rst,
        .valid_i(mixed_valid), .pair_i(mixed),
        .valid_o(valid[layer]), .pair_o(pair[layer])
    );
  end

  wire [23:0] unscaled = pair[0];
  pq_mlkem_multiply even (.clk, .a_i(unscaled[11:0]), .b_i(Scale), .product_o(pair_o[11:0]));
  pq_mlkem_multiply odd (.clk, .a_i(unscaled[23:12]), .b_i(Scale), .product_o(pair_o[23:12]));
  pq_mlkem_valid_delay #(.Cycles(4)) scaled (.clk, .rst, .valid_i(valid[0]), .valid_o);
endmodule

`default_nettype wire
