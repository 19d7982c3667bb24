`default_nettype none

// A delay of Cycles clocks. It has no reset, so that it fits shift-register LUTs.
module pq_mlkem_delay #(
    parameter int Width  = 12,
    parameter int Cycles = 1
) (
    input  wire              clk,
    input  wire  [Width-1:0] data_i,
    output logic [Width-1:0] data_o
);
  logic [Width*Cycles-1:0] line;

  always_ff @(posedge clk) line <= (Width * Cycles)'({line, data_i});
  assign data_o = line[Width*(Cycles-1)+:Width];
endmodule

`default_nettype wire
