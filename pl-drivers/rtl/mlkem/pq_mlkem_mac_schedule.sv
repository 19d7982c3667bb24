`default_nettype none

// The rows that the multiplier computes, and when. pq_mlkem_encode_schedule finishes the same rows
// in the same order.
//
//   KeyGen   k empty rows, which carry s to the encoder; then A s, row by row
//   Encaps         t . y, then A^T y row by row
//   Decaps   s . u, t . y, then A^T y row by row
//
// Nothing after the multiplier can wait, so a row's last term starts only when everything that
// the encoder will add to it is sure to be there in time.
module pq_mlkem_mac_schedule (
    input wire       clk,
    input wire       rst,
    input wire [1:0] op_i,
    input wire [2:0] k_i,

    input  wire  [4:0] matrix_count_i,
    input  wire  [3:0] operand_count_i,
    input  wire  [3:0] vector_count_i,
    input  wire  [3:0] addend_count_i,
    input  wire  [3:0] message_count_i,
    input  wire  [3:0] rows_i,
    output logic       finished_o,

    // Addresses for the buffers.
    output logic [3:0] entry_o,
    output logic [2:0] operand_o,
    output logic [2:0] vector_o,
    output logic [6:0] pair_o,

    // One cycle later, with what the buffers read.
    output logic       valid_o,
    output logic [6:0] index_o,
    output logic       first_o,
    output logic       last_o,
    output logic       from_matrix_o,
    output logic       empty_o
);
  wire keygen = op_i == pq_mlkem_pkg::OpKeyGen;
  wire decaps = op_i == pq_mlkem_pkg::OpDecaps;
  wire [3:0] k = {1'b0, k_i};

  logic [3:0] row, term;
  logic [6:0] cycle;
  logic running;

  wire empty = keygen && row < k;
  wire decrypting = decaps && row == 4'd0;
  wire from_matrix = keygen ? !empty : row > 4'(decaps);
  wire last = empty || term == k - 4'd1;
  wire [3:0] vector = decaps && !decrypting ? k + term : term;

  wire left_ready = from_matrix ? matrix_count_i > {1'b0, entry_o} :
                                  operand_count_i > {1'b0, operand_o};
  wire factors_ready = empty || left_ready && vector_count_i > vector;
  wire addend_ready = decrypting || addend_count_i + 4'(decaps) > row;
  wire message_ready = keygen || from_matrix || message_count_i > row;
  wire ready = factors_ready && (!last || addend_ready && message_ready);

  assign finished_o = row == rows_i;
  assign vector_o = vector[2:0];
  // The inverse NTT wants its pairs evens first. KeyGen's rows go straight to the encoder.
  assign pair_o = keygen ? cycle : {cycle[5:0], cycle[6]};

  always_ff @(posedge clk) begin
    if (!running) begin
      running <= !finished_o && ready;
    end else begin
      cycle <= cycle + 7'd1;
      if (&cycle) begin
        running <= 1'b0;
        term <= last ? '0 : term + 4'd1;
        if (last) row <= row + 4'd1;
        if (from_matrix) entry_o <= entry_o + 4'd1;
        else operand_o <= operand_o + 3'd1;
      end
    end

    {valid_o, index_o, first_o, last_o} <= {running, pair_o, term == '0, last};
    {from_matrix_o, empty_o} <= {from_matrix, empty};
    if (rst) {running, valid_o, cycle, row, term, entry_o, operand_o} <= '0;
  end
endmodule

`default_nettype wire
