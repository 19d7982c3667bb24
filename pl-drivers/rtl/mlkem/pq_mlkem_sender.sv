`default_nettype none

// Sends a command's one reply, following the encoder through the store. The last words leave only
// when every other unit has finished, so the status is final by the end of the packet.
//
//   KeyGen  ek, or dk on request      Load  H(ek)      Encaps  c | K      Decaps  K
//
// These are the only words that ever leave the store.
module pq_mlkem_sender (
    input wire       clk,
    input wire       rst,
    input wire       start_i,
    input wire [1:0] op_i,
    input wire [2:0] k_i,
    input wire       export_i,

    input wire [3:0] encoded_count_i,
    input wire [9:0] encoded_to_i,
    input wire       computed_i,
    input wire       blank_i,          // the key failed its check: send zeros

    output logic [ 9:0] read_addr_o,
    input  wire         granted_i,
    input  wire  [63:0] word_i,

    output logic        tvalid_o,
    output logic [63:0] tdata_o,
    output logic        tlast_o,
    input  wire         tready_i
);
  logic [9:0] first_addr, first_words, frontier;
  always_comb begin
    case (op_i)
      pq_mlkem_pkg::OpKeyGen: begin
        first_addr  = export_i ? pq_mlkem_pkg::dk_addr(k_i) : pq_mlkem_pkg::ek_addr(k_i);
        first_words = export_i ? pq_mlkem_pkg::dk_words(k_i) : pq_mlkem_pkg::ek_words(k_i);
      end
      pq_mlkem_pkg::OpLoad: {first_addr, first_words} = {pq_mlkem_pkg::EkHash, 10'd4};
      pq_mlkem_pkg::OpEncaps: {first_addr, first_words} = {pq_mlkem_pkg::Ciphertext, pq_mlkem_pkg::ciphertext_words(k_i)};
      default: {first_addr, first_words} = {pq_mlkem_pkg::Secret, 10'd4};
    endcase
  end

  // Encaps computes v first, and so has checked all of ek before u begins to leave.
  wire follow = op_i == pq_mlkem_pkg::OpKeyGen || op_i == pq_mlkem_pkg::OpEncaps && encoded_count_i >= 4'd2;
  always_ff @(posedge clk) begin
    frontier <= rst ? '0 : computed_i ? pq_mlkem_pkg::Everything : follow ? encoded_to_i : '0;
  end

  // A read is made only if the output register or the spare one will have room for its word.
  logic active, last, word_due, last_due, spare_valid;
  logic [64:0] spare;
  wire moving = !tvalid_o || tready_i;
  wire room = moving || !spare_valid && !word_due;
  wire read = active && read_addr_o < frontier && granted_i && room;
  wire [64:0] arriving = {last_due, blank_i || !word_due ? 64'd0 : word_i};

  pq_mlkem_span span (
      .clk, .rst, .start_i,
      .first_addr_i(first_addr), .first_words_i(first_words),
      .second_addr_i(pq_mlkem_pkg::Secret), .second_words_i(op_i == pq_mlkem_pkg::OpEncaps ? 10'd4 : 10'd0),
      .step_i(read), .active_o(active), .addr_o(read_addr_o), .last_o(last)
  );

  always_ff @(posedge clk) begin
    {word_due, last_due} <= {read, last};
    if (moving) begin
      tvalid_o <= spare_valid || word_due;
      {tlast_o, tdata_o} <= spare_valid ? spare : arriving;
      spare_valid <= 1'b0;
    end else if (word_due) begin
      {spare_valid, spare} <= {1'b1, arriving};
    end
    if (rst) {word_due, spare_valid, spare, tvalid_o, tlast_o, tdata_o} <= '0;
  end

`ifdef FORMAL
  // Nothing follows a reply's last word.
  always_comb begin
    if (!rst && word_due && last_due) assert (!active);
    if (!rst && spare_valid) assert (tvalid_o && !word_due && !(spare[64] && active));
    if (!rst && tvalid_o && tlast_o) assert (!spare_valid && !word_due && !active);
  end
`endif
endmodule

`default_nettype wire
