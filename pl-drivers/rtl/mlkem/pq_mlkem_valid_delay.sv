`default_nettype none

// The valid bit that travels beside a pq_mlkem_delay. A reset empties it at once.
module pq_mlkem_valid_delay #(
    parameter int Cycles = 1
) (
    input  wire  clk,
    input  wire  rst,
    input  wire  valid_i,
    output logic valid_o
);
  logic [Cycles-1:0] line;

  always_ff @(posedge clk) line <= rst ? '0 : Cycles'({line, valid_i});
  assign valid_o = line[Cycles-1];
endmodule

`default_nettype wire
