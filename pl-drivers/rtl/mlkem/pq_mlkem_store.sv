`default_nettype none

// Every byte string of an operation, and the resident keys: one memory of 512-word pages with one
// read port and one write port. Page 0 is the scratch half of the address space, and `key_page_i`
// the other half.
//
// Clients are served by fixed priority, in the order of the ports below. A word that was read
// appears on `word_o` in the next cycle.
module pq_mlkem_store #(
    parameter int Pages = 11
) (
    input wire       clk,
    input wire       rst,
    input wire [3:0] key_page_i,

    input wire        encoder_write_i,
    input wire        encoder_compare_i,
    input wire [ 9:0] encoder_addr_i,
    input wire [63:0] encoder_word_i,

    input  wire         sponge_write_i,
    input  wire  [ 1:0] sponge_mode_i,
    input  wire  [ 9:0] sponge_write_addr_i,
    input  wire  [63:0] sponge_word_i,
    output logic        sponge_write_granted_o,

    input  wire         receiver_write_i,
    input  wire  [ 9:0] receiver_addr_i,
    input  wire  [63:0] receiver_word_i,
    output logic        receiver_granted_o,

    input  wire        decoder_read_i,
    input  wire  [9:0] decoder_addr_i,
    output logic       decoder_granted_o,

    input  wire        sponge_read_i,
    input  wire  [9:0] sponge_read_addr_i,
    output logic       sponge_read_granted_o,

    input  wire  [9:0] sender_addr_i,
    output logic       sender_granted_o,

    output logic [63:0] word_o,

    // A comparison is a write that reads instead, ahead of all readers.
    output logic comparing_o,
    output logic differed_o,   // holds until reset; secret during Decaps

    input wire        scrub_i,
    input wire [12:0] scrub_addr_i
);
  localparam int AddrBits = $clog2(Pages * 512);

  function automatic logic [12:0] locate(input logic [9:0] addr, input logic [3:0] key_page);
    locate = {addr[9] ? key_page : 4'd0, addr[8:0]};
  endfunction

  assign sponge_write_granted_o = !encoder_write_i;
  assign receiver_granted_o = !encoder_write_i && !sponge_write_i;

  logic offered;
  logic [1:0] mode;
  logic [9:0] write_addr, read_addr;
  logic [63:0] word, expected;
  always_comb begin
    offered = 1'b1;
    mode = pq_mlkem_pkg::Write;
    if (encoder_write_i) begin
      {write_addr, word} = {encoder_addr_i, encoder_word_i};
      if (encoder_compare_i) mode = pq_mlkem_pkg::Compare;
    end else if (sponge_write_i) begin
      {write_addr, word, mode} = {sponge_write_addr_i, sponge_word_i, sponge_mode_i};
    end else begin
      {write_addr, word, offered} = {receiver_addr_i, receiver_word_i, receiver_write_i};
    end
    if (rst) {offered, word} = '0;
  end

  wire compare = offered && mode == pq_mlkem_pkg::Compare;
  wire write = offered && (mode == pq_mlkem_pkg::Write || mode == pq_mlkem_pkg::WriteIfDiffered && differed_o);

  assign decoder_granted_o = !compare;
  assign sponge_read_granted_o = decoder_granted_o && !decoder_read_i;
  assign sender_granted_o = sponge_read_granted_o && !sponge_read_i;
  assign read_addr = compare ? write_addr :
                     decoder_read_i ? decoder_addr_i :
                     sponge_read_i ? sponge_read_addr_i : sender_addr_i;

  logic [63:0] words[Pages*512];
  wire [12:0] write_place = scrub_i ? scrub_addr_i : locate(write_addr, key_page_i);
  wire [12:0] read_place = locate(read_addr, key_page_i);

  always_ff @(posedge clk) begin
    if (write || scrub_i) words[AddrBits'(write_place)] <= word;
    word_o <= words[AddrBits'(read_place)];

    expected <= word;
    comparing_o <= compare;
    differed_o <= !rst && (differed_o || comparing_o && word_o != expected);
  end
endmodule

`default_nettype wire
