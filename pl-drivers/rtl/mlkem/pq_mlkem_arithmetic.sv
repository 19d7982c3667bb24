`default_nettype none

// The polynomial half of the core, from the decoder's pairs to the encoder's words.
//
//              +-> NTT -> vectors --+
//   decoder ---+-------> operands --+-> multiplier -> inverse NTT -> encoder
//              |          matrix ---+                                  ^
//              +-------> addends, messages ----------------------------+
//
// KeyGen stays in the NTT domain: its addends are the NTT's outputs, and it skips the inverse.
module pq_mlkem_arithmetic (
    input wire       clk,
    input wire       rst,
    input wire [1:0] op_i,
    input wire [2:0] k_i,

    input wire        decoded_valid_i,
    input wire [ 1:0] decoded_target_i,
    input wire [23:0] decoded_i,

    input  wire  [ 4:0] matrix_count_i,
    output logic [ 3:0] matrix_entry_o,
    output logic [ 6:0] matrix_pair_o,
    input  wire  [23:0] matrix_i,

    output logic        write_o,
    output logic        compare_o,
    output logic [ 9:0] write_addr_o,
    output logic [63:0] word_o,
    output logic [ 3:0] encoded_count_o,
    output logic [ 9:0] encoded_to_o,
    output logic        finished_o,

    // From bit 0: NTT, multiplier, inverse NTT, encoder.
    output logic [3:0] working_o,
    output logic [3:0] unfinished_o,

    input wire       scrub_i,
    input wire [9:0] scrub_addr_i
);
  wire keygen = op_i == pq_mlkem_pkg::OpKeyGen;
  wire [3:0] deliver = 4'(decoded_valid_i) << decoded_target_i;

  logic transformed_valid;
  logic [23:0] transformed;
  pq_mlkem_ntt ntt (
      .clk, .rst,
      .valid_i(deliver[pq_mlkem_pkg::ToNtt]), .pair_i(decoded_i),
      .valid_o(transformed_valid), .pair_o(transformed)
  );

  logic [3:0] vector_count, operand_count, addend_count, message_count;
  logic [2:0] vector_poly, operand_poly, addend_poly, message_poly;
  logic [6:0] encoder_pair;
  logic [23:0] vector, operand, addend, message;

  // Outside KeyGen three buffers can be read early. Vectors are written without a gap, in the order
  // in which they are read. Addends and messages are read 230 cycles after they are asked for, and
  // the decoder needs at most 128 and one for each of the 44 comparisons of a row.
  pq_mlkem_poly_buffer vectors (
      .clk, .rst, .scrub_i, .scrub_addr_i,
      .valid_i(transformed_valid), .pair_i(transformed), .evens_first_i(1'b1),
      .early_i(!keygen), .count_o(vector_count),
      .read_poly_i(vector_poly), .read_pair_i(matrix_pair_o), .pair_o(vector)
  );
  pq_mlkem_poly_buffer operands (
      .clk, .rst, .scrub_i, .scrub_addr_i,
      .valid_i(deliver[pq_mlkem_pkg::ToOperands]), .pair_i(decoded_i), .evens_first_i(1'b0),
      .early_i(1'b0), .count_o(operand_count),
      .read_poly_i(operand_poly), .read_pair_i(matrix_pair_o), .pair_o(operand)
  );
  pq_mlkem_poly_buffer addends (
      .clk, .rst, .scrub_i, .scrub_addr_i,
      .valid_i(keygen ? transformed_valid : deliver[pq_mlkem_pkg::ToAddends]),
      .pair_i(keygen ? transformed : decoded_i), .evens_first_i(keygen),
      .early_i(!keygen), .count_o(addend_count),
      .read_poly_i(addend_poly), .read_pair_i(encoder_pair), .pair_o(addend)
  );
  pq_mlkem_poly_buffer messages (
      .clk, .rst, .scrub_i, .scrub_addr_i,
      .valid_i(deliver[pq_mlkem_pkg::ToMessages]), .pair_i(decoded_i), .evens_first_i(1'b0),
      .early_i(1'b1), .count_o(message_count),
      .read_poly_i(message_poly), .read_pair_i(encoder_pair), .pair_o(message)
  );

  logic [3:0] rows;
  logic [6:0] index;
  logic multiplied, term_valid, first, last, from_matrix, empty;
  pq_mlkem_mac_schedule mac_schedule (
      .clk, .rst, .op_i, .k_i, .matrix_count_i,
      .operand_count_i(operand_count), .vector_count_i(vector_count),
      .addend_count_i(addend_count), .message_count_i(message_count),
      .rows_i(rows), .finished_o(multiplied),
      .entry_o(matrix_entry_o), .operand_o(operand_poly), .vector_o(vector_poly),
      .pair_o(matrix_pair_o),
      .valid_o(term_valid), .index_o(index), .first_o(first), .last_o(last),
      .from_matrix_o(from_matrix), .empty_o(empty)
  );

  logic product_valid;
  logic [23:0] product;
  pq_mlkem_mac mac (
      .clk, .rst,
      .valid_i(term_valid), .index_i(scrub_i ? scrub_addr_i[6:0] : index),
      .first_i(first), .last_i(last),
      .a_i(empty ? 24'd0 : from_matrix ? matrix_i : operand), .b_i(vector),
      .valid_o(product_valid), .pair_o(product)
  );

  logic restored_valid;
  logic [23:0] restored;
  wire inverting = product_valid && !keygen;
  pq_mlkem_inverse_ntt inverse_ntt (
      .clk, .rst,
      .valid_i(inverting), .pair_i(product),
      .valid_o(restored_valid), .pair_o(restored)
  );

  logic negate, with_addend, with_message, compare;
  logic [3:0] d;
  logic [9:0] row_addr;
  wire row_valid = keygen ? product_valid : restored_valid;
  pq_mlkem_encode_schedule encode_schedule (
      .clk, .rst, .op_i, .k_i,
      .valid_i(row_valid), .rows_o(rows),
      .addend_o(addend_poly), .message_o(message_poly), .pair_o(encoder_pair),
      .negate_o(negate), .with_addend_o(with_addend), .with_message_o(with_message),
      .d_o(d), .addr_o(row_addr), .compare_o(compare)
  );
  pq_mlkem_encoder encoder (
      .clk, .rst,
      .valid_i(row_valid), .pair_i(keygen ? product : restored), .last_i(&encoder_pair),
      .negate_i(negate), .with_addend_i(with_addend), .with_message_i(with_message),
      .d_i(d), .addr_i(row_addr), .compare_i(compare),
      .addend_i(addend), .message_i(message),
      .write_o, .compare_o, .write_addr_o, .word_o,
      .count_o(encoded_count_o), .frontier_o(encoded_to_o)
  );
  assign finished_o = encoded_count_o == rows;

  // For the profile alone. A transform is working while it holds any pair.
  logic [7:0] in_ntt, in_inverse;
  always_ff @(posedge clk) begin
    in_ntt <= rst ? '0 : in_ntt + 8'(deliver[pq_mlkem_pkg::ToNtt]) - 8'(transformed_valid);
    in_inverse <= rst ? '0 : in_inverse + 8'(inverting) - 8'(restored_valid);
  end
  wire [3:0] transforms = op_i == pq_mlkem_pkg::OpLoad ? 4'd0 : op_i == pq_mlkem_pkg::OpEncaps ? 4'(k_i) : {k_i, 1'b0};
  assign working_o = {row_valid, in_inverse != '0, term_valid, in_ntt != '0};
  assign unfinished_o = {
    !finished_o, !keygen && !multiplied, !multiplied, vector_count != transforms
  };
endmodule

`default_nettype wire
