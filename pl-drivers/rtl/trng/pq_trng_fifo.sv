`default_nettype none

// Packs bits into words, the earliest bit highest, and holds 64 of them.
//
// After an overflow it takes nothing until it is cleared, so what it holds is always consecutive.
module pq_trng_fifo (
    input wire clk_i,
    input wire clear_i,

    input wire valid_i,
    input wire bit_i,

    // Zero when empty: a word is never seen twice.
    output logic [31:0] word_o,
    input  wire         pop_i,
    output logic [ 6:0] level_o,
    output logic        overflow_o
);
  logic [30:0] partial_q;
  logic [4:0] count_q;
  logic [6:0] write_q, read_q;
  logic [31:0] words_q[64];

  assign level_o = write_q - read_q;
  wire empty = write_q == read_q;
  wire complete = valid_i && &count_q && !overflow_o;
  wire push = complete && !level_o[6];
  assign word_o = empty ? '0 : words_q[read_q[5:0]];

  always_ff @(posedge clk_i) begin
    if (push) words_q[write_q[5:0]] <= {partial_q, bit_i};
  end

  always_ff @(posedge clk_i) begin
    if (valid_i) begin
      partial_q <= {partial_q[29:0], bit_i};
      count_q   <= count_q + 5'd1;
    end
    if (push) write_q <= write_q + 7'd1;
    else if (complete) overflow_o <= 1'b1;
    if (pop_i && !empty) read_q <= read_q + 7'd1;
    if (clear_i) {count_q, write_q, read_q, overflow_o} <= '0;
  end
endmodule

`default_nettype wire
