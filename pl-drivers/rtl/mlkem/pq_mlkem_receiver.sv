`default_nettype none

// Takes a command's one packet into the store.
//
//   KeyGen  d | z      Load  dk      Encaps  ek | m      Decaps  c
module pq_mlkem_receiver (
    input wire       clk,
    input wire       rst,
    input wire       start_i,
    input wire [1:0] op_i,
    input wire [2:0] k_i,

    input  wire        tvalid_i,
    input  wire  [7:0] tkeep_i,
    input  wire        tlast_i,
    output logic       tready_o,

    output logic       write_o,
    output logic [9:0] write_addr_o,
    input  wire        granted_i,

    output logic [9:0] frontier_o,  // the first run is in the store up to here
    output logic       finished_o,
    output logic       misframed_o  // the packet has another length
);
  logic [9:0] first_addr, first_words, second_words;
  always_comb begin
    second_words = 10'd0;
    case (op_i)
      pq_mlkem_pkg::OpKeyGen: {first_addr, first_words, second_words} = {pq_mlkem_pkg::Message, 10'd4, 10'd4};
      pq_mlkem_pkg::OpLoad: {first_addr, first_words} = {pq_mlkem_pkg::dk_addr(k_i), pq_mlkem_pkg::dk_words(k_i)};
      pq_mlkem_pkg::OpEncaps: begin
        {first_addr, first_words} = {pq_mlkem_pkg::ek_addr(k_i), pq_mlkem_pkg::ek_words(k_i)};
        second_words = 10'd4;
      end
      default: {first_addr, first_words} = {pq_mlkem_pkg::Ciphertext, pq_mlkem_pkg::ciphertext_words(k_i)};
    endcase
  end

  logic active, last;
  assign tready_o = active && granted_i && !rst;
  assign write_o = tvalid_i && tready_o;
  assign frontier_o = finished_o ? pq_mlkem_pkg::Everything : write_addr_o;

  pq_mlkem_span span (
      .clk, .rst, .start_i,
      .first_addr_i(first_addr), .first_words_i(first_words),
      .second_addr_i(op_i == pq_mlkem_pkg::OpKeyGen ? pq_mlkem_pkg::Z : pq_mlkem_pkg::Message),
      .second_words_i(second_words),
      .step_i(write_o), .active_o(active), .addr_o(write_addr_o), .last_o(last)
  );

  always_ff @(posedge clk) begin
    finished_o  <= !rst && (finished_o || write_o && last);
    misframed_o <= write_o && (tlast_i != last || !(&tkeep_i));
  end
endmodule

`default_nettype wire
