`default_nettype none

// The NTT (Algorithm 9) as a pipeline of its seven layers: a polynomial every 128 cycles, with a
// latency of 226. Each commutator brings together the coefficients that the next layer combines.
//
// Pairs enter in order and without a gap. They leave evens first: 0, 2, .. 126, 1, 3, .. 127.
module pq_mlkem_ntt (
    input  wire         clk,
    input  wire         rst,
    input  wire         valid_i,
    input  wire  [23:0] pair_i,
    output logic        valid_o,
    output logic [23:0] pair_o
);
  wire valid[8];
  wire [23:0] pair[8];
  assign valid[0] = valid_i;
  assign pair[0]  = pair_i;

  for (genvar layer = 0; layer < 7; layer++) begin : g_layer
    wire met_valid;
    wire [23:0] met;
    pq_mlkem_commutator #(.Bit(6 - layer)) commutator (
        .clk, .rst,
        .valid_i(valid[layer]), .pair_i(pair[layer]),
        .valid_o(met_valid), .pair_o(met)
    );
    pq_mlkem_butterfly #(.Layer(layer)) butterfly (
        .clk, .rst,
        .valid_i(met_valid), .pair_i(met),
        .valid_o(valid[layer+1]), .pair_o(pair[layer+1])
    );
  end

  pq_mlkem_commutator #(.Bit(6)) rejoin (
      .clk, .rst,
      .valid_i(valid[7]), .pair_i(pair[7]),
      .valid_o, .pair_o
  );
endmodule

`default_nettype wire
