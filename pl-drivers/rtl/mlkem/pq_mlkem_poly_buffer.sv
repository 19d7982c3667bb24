`default_nettype none

// Holds up to eight polynomials, numbered in order of arrival. Nothing is overwritten during an
// operation, so `count_o` is all that a reader needs to know. A read takes one cycle.
module pq_mlkem_poly_buffer (
    input wire clk,
    input wire rst,

    input  wire         valid_i,
    input  wire  [23:0] pair_i,
    input  wire         evens_first_i,  // the pairs come in the order of pq_mlkem_ntt
    input  wire         early_i,        // the reader cannot overtake the writer
    output logic [ 3:0] count_o,        // polynomials complete or, if early, begun

    input  wire  [ 2:0] read_poly_i,
    input  wire  [ 6:0] read_pair_i,
    output logic [23:0] pair_o,

    input wire       scrub_i,
    input wire [9:0] scrub_addr_i
);
  logic [23:0] pairs[1024];
  logic [3:0] poly;
  logic [6:0] cycle;
  wire [6:0] place = evens_first_i ? {cycle[5:0], cycle[6]} : cycle;
  wire [9:0] addr = scrub_i ? scrub_addr_i : {poly[2:0], place};

  always_ff @(posedge clk) begin
    {poly, cycle} <= rst ? '0 : {poly, cycle} + 11'(valid_i);
    count_o <= rst ? '0 : poly + 4'(early_i && cycle != '0);
    if (valid_i || scrub_i) pairs[addr] <= scrub_i ? '0 : pair_i;
    pair_o <= pairs[{read_poly_i, read_pair_i}];
  end
endmodule

`default_nettype wire
