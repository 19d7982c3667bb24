`default_nettype none

// x mod q by Barrett's method, in three cycles, for x <= 2 (q - 1)^2 + q.
//
// 5039 falls short of 2^24 / q by 0.716, so over that range the estimate falls short of x / q by
// less than 0.95 before it is rounded down, and the remainder is below 2 q.
module pq_mlkem_reduce (
    input  wire         clk,
    input  wire  [24:0] x_i,
    output logic [11:0] x_o
);
  logic [12:0] quotient, low, remainder;
  // q = 2^11 + 2^10 + 2^8 + 1, and only 13 bits of the product matter.
  wire  [12:0] multiple = quotient + (quotient << 8) + (quotient << 10) + (quotient << 11);

  always_ff @(posedge clk) begin
    quotient <= 13'((37'(x_i) * 37'd5039) >> 24);
    low <= x_i[12:0];
    remainder <= low - multiple;
    x_o <= pq_mlkem_pkg::fold(remainder);
  end
endmodule

`default_nettype wire
