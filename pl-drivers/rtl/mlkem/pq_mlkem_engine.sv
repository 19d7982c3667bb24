`default_nettype none

// Runs one operation, from the first cycle out of reset to the last word of its reply.
//
// There is no central sequencer. Each unit has a schedule of its own, and starts its next job as
// soon as the counts and frontiers of the others say that the inputs exist.
module pq_mlkem_engine #(
    parameter int Pages = 11
) (
    input wire clk,
    input wire rst,

    // These hold for the whole operation.
    input wire [1:0] op_i,
    input wire [2:0] k_i,
    input wire [3:0] key_page_i,
    input wire       export_i,

    output logic misframed_o,
    output logic bad_key_o,

    input  wire  [63:0] s_tdata_i,
    input  wire  [ 7:0] s_tkeep_i,
    input  wire         s_tlast_i,
    input  wire         s_tvalid_i,
    output logic        s_tready_o,

    output logic [63:0] m_tdata_o,
    output logic        m_tlast_o,
    output logic        m_tvalid_o,
    input  wire         m_tready_i,

    // From bit 0: receiver, sponge, decoder, NTT, multiplier, inverse NTT, encoder, sender.
    output logic [7:0] working_o,
    output logic [7:0] unfinished_o,

    // Only in reset. The store is spared where it holds a key.
    input wire        scrub_i,
    input wire        scrub_store_i,
    input wire [12:0] scrub_addr_i
);
  logic was_reset;
  always_ff @(posedge clk) was_reset <= rst;
  wire start = was_reset && !rst;

  logic [63:0] word;
  logic comparing, differed;

  logic receiver_write, receiver_granted, received;
  logic [9:0] receiver_addr, received_to;
  pq_mlkem_receiver receiver (
      .clk, .rst, .start_i(start), .op_i, .k_i,
      .tvalid_i(s_tvalid_i), .tkeep_i(s_tkeep_i), .tlast_i(s_tlast_i), .tready_o(s_tready_o),
      .write_o(receiver_write), .write_addr_o(receiver_addr), .granted_i(receiver_granted),
      .frontier_o(received_to), .finished_o(received), .misframed_o
  );

  logic [4:0] matrix_count, rate;
  logic [3:0] noise_count, encoded_count;
  logic [9:0] encoded_to, first_addr, first_words, second_addr, second_words, frontier;
  logic [9:0] result_addr, result_words;
  logic [23:0] suffix;
  logic [1:0] sponge_mode;
  logic rows_finished, encoded, hashed;
  logic sponge_start, sponge_done, may_squeeze, to_sampler, then_coins;
  always_ff @(posedge clk) encoded <= !rst && rows_finished && !comparing;

  pq_mlkem_hash_schedule hash_schedule (
      .clk, .rst, .op_i, .k_i,
      .received_to_i(received_to), .received_i(received),
      .encoded_to_i(encoded ? pq_mlkem_pkg::Everything : encoded_to),
      .decrypted_i(encoded_count != '0), .encoded_i(encoded),
      .matrix_count_i(matrix_count), .noise_count_o(noise_count), .finished_o(hashed),
      .start_o(sponge_start), .rate_o(rate),
      .first_addr_o(first_addr), .first_words_o(first_words),
      .second_addr_o(second_addr), .second_words_o(second_words),
      .frontier_o(frontier), .suffix_o(suffix),
      .may_squeeze_o(may_squeeze), .to_sampler_o(to_sampler),
      .result_addr_o(result_addr), .result_words_o(result_words), .then_coins_o(then_coins),
      .write_mode_o(sponge_mode), .done_i(sponge_done)
  );

  logic sponge_read, sponge_read_granted, sponge_write, sponge_write_granted;
  logic sample, sampler_ready, sampler_full;
  logic [9:0] sponge_read_addr, sponge_write_addr;
  logic [63:0] squeezed;
  pq_mlkem_sponge sponge (
      .clk, .rst, .start_i(sponge_start), .rate_i(rate),
      .first_addr_i(first_addr), .first_words_i(first_words),
      .second_addr_i(second_addr), .second_words_i(second_words),
      .frontier_i(frontier), .suffix_i(suffix),
      .may_squeeze_i(may_squeeze), .to_sampler_i(to_sampler),
      .result_addr_i(result_addr), .result_words_i(result_words), .then_coins_i(then_coins),
      .done_o(sponge_done), .working_o(working_o[1]),
      .read_o(sponge_read), .read_addr_o(sponge_read_addr),
      .read_granted_i(sponge_read_granted), .word_i(word),
      .write_o(sponge_write), .write_addr_o(sponge_write_addr),
      .write_granted_i(sponge_write_granted), .word_o(squeezed),
      .sample_o(sample), .sampler_ready_i(sampler_ready), .sampler_full_i(sampler_full)
  );

  logic [3:0] matrix_entry;
  logic [6:0] matrix_pair;
  logic [23:0] matrix_read;
  pq_mlkem_matrix matrix (
      .clk, .rst,
      .valid_i(sample), .word_i(squeezed), .ready_o(sampler_ready),
      .full_o(sampler_full), .count_o(matrix_count),
      .read_entry_i(matrix_entry), .read_pair_i(matrix_pair), .pair_o(matrix_read)
  );

  logic decoder_start, decoder_done, binomial, all_decoded;
  logic [9:0] job_addr;
  logic [3:0] d;
  logic [1:0] job_target;
  pq_mlkem_decode_schedule decode_schedule (
      .clk, .rst, .op_i, .k_i,
      .received_to_i(received_to), .noise_count_i(noise_count), .finished_o(all_decoded),
      .start_o(decoder_start), .addr_o(job_addr), .d_o(d), .binomial_o(binomial),
      .target_o(job_target), .done_i(decoder_done)
  );

  // Only a comparison can deny the decoder a read. The first one follows the decoding of y, the
  // last thing to go through the NTT, so the NTT never sees a gap.
  logic decoder_read, decoder_granted, decoded_valid, unreduced;
  logic [9:0] decoder_addr;
  logic [1:0] decoded_target;
  logic [23:0] decoded;
  pq_mlkem_decoder decoder (
      .clk, .rst,
      .start_i(decoder_start), .addr_i(job_addr), .d_i(d), .binomial_i(binomial),
      .target_i(job_target),
      .done_o(decoder_done), .working_o(working_o[2]), .unreduced_o(unreduced),
      .read_o(decoder_read), .read_addr_o(decoder_addr), .read_granted_i(decoder_granted),
      .word_i(word),
      .valid_o(decoded_valid), .target_o(decoded_target), .pair_o(decoded)
  );

  logic encoder_write, encoder_compare;
  logic [9:0] encoder_addr;
  logic [63:0] encoder_word;
  pq_mlkem_arithmetic arithmetic (
      .clk, .rst, .op_i, .k_i,
      .decoded_valid_i(decoded_valid), .decoded_target_i(decoded_target), .decoded_i(decoded),
      .matrix_count_i(matrix_count), .matrix_entry_o(matrix_entry), .matrix_pair_o(matrix_pair),
      .matrix_i(matrix_read),
      .write_o(encoder_write), .compare_o(encoder_compare), .write_addr_o(encoder_addr),
      .word_o(encoder_word),
      .encoded_count_o(encoded_count), .encoded_to_o(encoded_to), .finished_o(rows_finished),
      .working_o(working_o[6:3]), .unfinished_o(unfinished_o[6:3]),
      .scrub_i, .scrub_addr_i(scrub_addr_i[9:0])
  );

  // The modulus check of section 7.2 and the hash check of 7.3. Decaps tells nobody what differed.
  assign bad_key_o = op_i == pq_mlkem_pkg::OpEncaps && unreduced || op_i == pq_mlkem_pkg::OpLoad && differed;

  logic sender_granted;
  logic [9:0] sender_addr;
  pq_mlkem_sender sender (
      .clk, .rst, .start_i(start), .op_i, .k_i, .export_i,
      .encoded_count_i(encoded_count), .encoded_to_i(encoded_to),
      .computed_i(encoded && hashed && !comparing), .blank_i(bad_key_o),
      .read_addr_o(sender_addr), .granted_i(sender_granted), .word_i(word),
      .tvalid_o(m_tvalid_o), .tdata_o(m_tdata_o), .tlast_o(m_tlast_o), .tready_i(m_tready_i)
  );

  pq_mlkem_store #(.Pages(Pages)) store (
      .clk, .rst, .key_page_i,
      .encoder_write_i(encoder_write), .encoder_compare_i(encoder_compare),
      .encoder_addr_i(encoder_addr), .encoder_word_i(encoder_word),
      .sponge_write_i(sponge_write), .sponge_mode_i(sponge_mode),
      .sponge_write_addr_i(sponge_write_addr), .sponge_word_i(squeezed),
      .sponge_write_granted_o(sponge_write_granted),
      .receiver_write_i(receiver_write), .receiver_addr_i(receiver_addr),
      .receiver_word_i(s_tdata_i), .receiver_granted_o(receiver_granted),
      .decoder_read_i(decoder_read), .decoder_addr_i(decoder_addr),
      .decoder_granted_o(decoder_granted),
      .sponge_read_i(sponge_read), .sponge_read_addr_i(sponge_read_addr),
      .sponge_read_granted_o(sponge_read_granted),
      .sender_addr_i(sender_addr), .sender_granted_o(sender_granted),
      .word_o(word), .comparing_o(comparing), .differed_o(differed),
      .scrub_i(scrub_store_i), .scrub_addr_i
  );

  assign working_o[0] = receiver_write;
  assign working_o[7] = m_tvalid_o && m_tready_i;
  assign unfinished_o[2:0] = {!all_decoded, !hashed, !received};
  assign unfinished_o[7] = 1'b1;
endmodule

`default_nettype wire
