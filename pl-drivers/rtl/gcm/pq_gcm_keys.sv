`default_nettype none

// Thirty-two write-only key slots, each holding an expanded AES-256 key (FIPS 197, 5.2).
//
// Loading or wiping a slot takes about 64 cycles and does not disturb packets under other keys. A
// slot is no longer valid by the time that a change to its memory can be read.
module pq_gcm_keys (
    input wire clk_i,
    // Wipes every slot.
    input wire reset_i,

    // A key is eight words and then a load. Both are ignored while busy, and a load after any
    // other number of words only discards them.
    input wire        word_valid_i,
    input wire [31:0] word_i,
    input wire        load_i,
    input wire [ 4:0] load_slot_i,
    // Taken at any time. Wiping also discards the words of a key not yet loaded.
    input wire [31:0] wipe_i,

    output logic [31:0] valid_o,
    output logic        busy_o,

    input  wire  [  4:0] slot_i,
    input  wire  [  3:0] round_i,
    output logic [127:0] round_key_o
);
  logic [31:0] dirty_q;  // slots still to be wiped
  logic expanding_q, wiping_q;
  logic [4:0] slot_q;
  logic [5:0] index_q;  // of the word w[i] being stored
  logic [3:0] words_q;
  logic [255:0] window_q;  // w[i] at the top, to w[i + 7]

  wire writing = expanding_q || wiping_q;
  wire done = writing && &index_q;
  assign busy_o = writing || |dirty_q;

  wire take_word = word_valid_i && !busy_o;
  wire load = load_i && !busy_o;
  wire expand = load && words_q == 4'd8;
  wire wipe = !writing && dirty_q[slot_q];

  logic [31:0] substituted, temp;
  for (genvar i = 0; i < 4; i++) begin : g_sub_word
    pq_aes_sbox u_sbox (
        .byte_i(window_q[8*i+:8]),
        .byte_o(substituted[8*i+:8])
    );
  end

  always_comb begin
    case (index_q[2:0])
      3'd0: temp = {substituted[23:16] ^ 8'd1 << index_q[5:3], substituted[15:0], substituted[31:24]};
      3'd4: temp = substituted;
      default: temp = window_q[31:0];
    endcase
  end

  wire [31:0] this_slot = 32'd1 << slot_q;

  always_ff @(posedge clk_i) begin
    if (reset_i || done || wipe || load && !expand) begin
      window_q <= '0;
      words_q  <= '0;
    end else if (take_word || expanding_q) begin
      window_q <= {window_q[223:0], expanding_q ? window_q[255:224] ^ temp : word_i};
      if (words_q != 4'd9) words_q <= words_q + 4'd1;
    end

    if (writing) index_q <= index_q + 6'd1;
    if (expand) slot_q <= load_slot_i;
    else if (!writing && !wipe) slot_q <= slot_q + 5'd1;
    expanding_q <= expand || expanding_q && !done;
    wiping_q <= wipe || wiping_q && !done;

    dirty_q <= dirty_q & ~(wipe ? this_slot : '0) | wipe_i;
    // A wipe that came during the expansion leaves the slot dirty, and so invalid.
    valid_o <= (valid_o & ~(writing ? this_slot : '0) | (done && expanding_q ? this_slot : '0))
        & ~dirty_q;

    if (reset_i) begin
      index_q <= '0;
      slot_q <= '0;
      expanding_q <= 1'b0;
      wiping_q <= 1'b0;
      dirty_q <= '1;
    end
  end

  // One block RAM for each word of a round key. A wipe stores the cleared window.
  for (genvar i = 0; i < 4; i++) begin : g_bank
    (* ram_style = "block", no_rw_check *) logic [31:0] bank[512];
    logic [31:0] read_q;

    always_ff @(posedge clk_i) begin
      if (writing && index_q[1:0] == 2'(i)) bank[{slot_q, index_q[5:2]}] <= window_q[255:224];
      read_q <= bank[{slot_i, round_i}];
    end

    assign round_key_o[127-32*i-:32] = read_q;
  end
endmodule

`default_nettype wire
