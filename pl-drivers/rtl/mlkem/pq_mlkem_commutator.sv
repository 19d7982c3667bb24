`default_nettype none

// Reorders a stream of pairs by exchanging two bits of each coefficient's position: which half of
// the pair it is in, and bit Bit of the cycle in which it passes. The latency is 2^Bit.
//
// A polynomial's 128 pairs must arrive without a gap. Between polynomials any gap will do.
module pq_mlkem_commutator #(
    parameter int Bit = 0
) (
    input  wire         clk,
    input  wire         rst,
    input  wire         valid_i,
    input  wire  [23:0] pair_i,
    output logic        valid_o,
    output logic [23:0] pair_o
);
  localparam int Cycles = 1 << Bit;

  logic [Bit:0] cycle;
  logic [11:0] late_high, late_low;
  wire crossed = cycle[Bit];

  always_ff @(posedge clk) cycle <= rst ? '0 : cycle + (Bit + 1)'(valid_i);

  pq_mlkem_delay #(.Cycles(Cycles)) high (.clk, .data_i(pair_i[23:12]), .data_o(late_high));
  pq_mlkem_delay #(.Cycles(Cycles)) low (
      .clk,
      .data_i(crossed ? late_high : pair_i[11:0]),
      .data_o(late_low)
  );
  pq_mlkem_valid_delay #(.Cycles(Cycles)) valid (.clk, .rst, .valid_i, .valid_o);

  assign pair_o = {crossed ? pair_i[11:0] : late_high, late_low};
endmodule

`default_nettype wire
