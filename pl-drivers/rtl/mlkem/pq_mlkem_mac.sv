`default_nettype none

// Inner products in the NTT domain: MultiplyNTTs (Algorithms 11 and 12) on a pair a cycle, added
// to a running sum. A row is a series of terms. The last term's sums are the output, ten cycles
// after its factors.
module pq_mlkem_mac (
    input wire clk,
    input wire rst,

    input wire        valid_i,
    input wire [ 6:0] index_i,  // the pair's number; a number recurs no sooner than 128 cycles on
    input wire        first_i,  // the row's first term
    input wire        last_i,   // the row's last term
    input wire [23:0] a_i,
    input wire [23:0] b_i,

    output logic        valid_o,
    output logic [23:0] pair_o
);
  // zeta^(2 BitRev7(i) + 1)
  wire [11:0] gammas[128];
  for (genvar i = 0; i < 128; i++) begin : g_gamma
    localparam int Zeta = pq_mlkem_pkg::zeta(i);
    assign gammas[i] = 12'(Zeta * Zeta % pq_mlkem_pkg::Q * 17 % pq_mlkem_pkg::Q);
  end

  // Cycle 1: a block RAM's output and a table are each too slow to share a cycle with a product.
  logic [23:0] a, b;
  logic [11:0] gamma;
  always_ff @(posedge clk) {a, b, gamma} <= {a_i, b_i, gammas[index_i]};

  // Cycles 2 to 5: b1 gamma.
  logic [11:0] a0, a1, b0, b1, b1_gamma;
  pq_mlkem_multiply twist (.clk, .a_i(b[23:12]), .b_i(gamma), .product_o(b1_gamma));
  pq_mlkem_delay #(.Width(48), .Cycles(4)) factors (
      .clk,
      .data_i({a, b}),
      .data_o({a1, a0, b1, b0})
  );

  // Cycle 6: the four products, and the sum so far. Cycle 7: their total.
  logic [23:0] sums[128];
  logic [23:0] a0_b0, a1_b1, a0_b1, a1_b0, so_far;
  logic [24:0] even, odd;
  logic [6:0] read_index, write_index;
  logic first, last, valid;
  pq_mlkem_delay #(.Width(8), .Cycles(5)) to_read (
      .clk,
      .data_i({first_i, index_i}),
      .data_o({first, read_index})
  );

  always_ff @(posedge clk) begin
    a0_b0 <= 24'(a0) * 24'(b0);
    a1_b1 <= 24'(a1) * 24'(b1_gamma);
    a0_b1 <= 24'(a0) * 24'(b1);
    a1_b0 <= 24'(a1) * 24'(b0);
    so_far <= first || rst ? '0 : sums[read_index];
    even <= 25'(a0_b0) + 25'(a1_b1) + 25'(so_far[11:0]);
    odd <= 25'(a0_b1) + 25'(a1_b0) + 25'(so_far[23:12]);
  end

  // Cycles 8 to 10.
  pq_mlkem_reduce reduce_even (.clk, .x_i(even), .x_o(pair_o[11:0]));
  pq_mlkem_reduce reduce_odd (.clk, .x_i(odd), .x_o(pair_o[23:12]));
  pq_mlkem_delay #(.Width(8), .Cycles(10)) to_write (
      .clk,
      .data_i({last_i, index_i}),
      .data_o({last, write_index})
  );
  pq_mlkem_valid_delay #(.Cycles(10)) to_output (.clk, .rst, .valid_i, .valid_o(valid));
  assign valid_o = valid && last;

  // In reset the index sweeps with the scrubber, which clears the sums.
  always_ff @(posedge clk) if (valid || rst) sums[write_index] <= rst ? '0 : pair_o;
endmodule

`default_nettype wire
