`default_nettype none

// Runs one packet at a time through AES-256-GCM. docs/internals/cores.md gives the packet format.
//
// Every input packet draws exactly one output packet, which ends in a status word. The time taken
// depends on the lengths and on back-pressure, and on nothing else.
module pq_gcm_packet (
    input wire clk_i,
    input wire reset_i,

    input  wire  [31:0] in_data_i,
    input  wire         in_last_i,
    input  wire         in_valid_i,
    output logic        in_ready_o,

    output logic [31:0] out_data_o,
    output logic        out_last_o,
    output logic        out_valid_o,
    input  wire         out_ready_i,

    input  wire  [ 31:0] slots_valid_i,
    output logic [  4:0] slot_o,
    output logic [  3:0] round_o,
    input  wire  [127:0] round_key_i
);
  localparam logic [3:0]
      Command = 4'd0, AadLength = 4'd1, TextLength = 4'd2, Nonce = 4'd3, HashKey = 4'd4,
      TagMask = 4'd5, Aad = 4'd6, Text = 4'd7, Lengths = 4'd8, Settle = 4'd9, Tag = 4'd10,
      Drain = 4'd11, Status = 4'd12;
  localparam logic [15:0] Done = 16'd1, BadTag = 16'd2, NoKey = 16'd3, BadFraming = 16'd4;

  // The stream's first byte is its lowest; a block's first byte is its highest.
  function automatic logic [31:0] swap(input logic [31:0] w);
    swap = {w[7:0], w[15:8], w[23:16], w[31:24]};
  endfunction

  logic [3:0] state_q;
  logic [1:0] index_q;  // of the word in its block
  logic [15:0] ticket_q;
  logic decrypt_q, idle_q, ended_q, key_ok_q, bad_tag_q, bad_framing_q;
  logic [31:0] aad_len_q, text_len_q;
  logic [31:0] left_q;  // bytes of the associated data or text still to come
  logic more_q;  // left_q is not zero
  logic [95:0] nonce_q;
  logic [127:0] tag_mask_q;

  logic [31:0] stream_word, digest, hash_word;
  logic stream_valid;

  // What this state's next step takes and gives. It happens when all of that is possible.
  wire in_body = state_q == Aad || state_q == Text;
  wire body_done = in_body && !more_q && index_q == 2'd0;
  wire text_word = state_q == Text && more_q;
  wire takes_input = state_q <= Nonce || in_body && more_q || state_q == Tag && decrypt_q
      || state_q == Drain && !ended_q;
  wire takes_stream = state_q == HashKey || state_q == TagMask || text_word;
  wire gives_output = text_word || state_q == Tag && !decrypt_q || state_q == Status;

  wire truncated = takes_input && ended_q;
  wire able = !truncated && (!takes_stream || stream_valid) && (!gives_output || out_ready_i);
  wire step = able && (!takes_input || in_valid_i);
  wire block_step = step && &index_q;

  assign in_ready_o  = able && takes_input && !reset_i;
  assign out_valid_o = step && gives_output;
  assign out_last_o  = state_q == Status;

  wire whole_word = |left_q[31:2];
  wire [31:0] keep = !more_q ? '0 : whole_word ? '1 : ~(32'hffff_ffff >> {left_q[1:0], 3'd0});
  wire [31:0] in_word = swap(in_data_i);
  wire [31:0] crypted = in_word ^ stream_word;
  wire [31:0] tag_word = digest ^ tag_mask_q[127:96];
  wire [31:0] length = index_q[1] ? text_len_q : aad_len_q;
  wire [15:0] verdict = bad_framing_q ? BadFraming : !key_ok_q ? NoKey : bad_tag_q ? BadTag : Done;

  always_comb begin
    if (state_q == Lengths) hash_word = index_q[0] ? length << 3 : length >> 29;
    else hash_word = keep & (state_q == Text && !decrypt_q ? crypted : in_word);

    if (state_q == Status) out_data_o = {ticket_q, verdict};
    // Text under a wiped key would be as good as plaintext.
    else if (!key_ok_q) out_data_o = '0;
    else out_data_o = swap(state_q == Tag ? tag_word : keep & crypted);
  end

  pq_gcm_keystream u_keystream (
      .clk_i,
      .idle_i (idle_q),
      .nonce_i(nonce_q),
      .round_o,
      .round_key_i,
      .word_o (stream_word),
      .valid_o(stream_valid),
      .take_i (step && takes_stream)
  );

  pq_gcm_ghash u_ghash (
      .clk_i,
      .clear_i(idle_q),
      .key_valid_i(step && state_q == HashKey),
      .key_word_i(stream_word),
      .valid_i(step && (in_body && !body_done || state_q == Lengths)),
      .word_i(hash_word),
      .index_i(index_q),
      .digest_o(digest)
  );

  always_ff @(posedge clk_i) begin
    if (idle_q) tag_mask_q <= '0;
    else if (step && (state_q == TagMask || state_q == Tag))
      tag_mask_q <= {tag_mask_q[95:0], stream_word};
  end

  always_ff @(posedge clk_i) begin
    // The key must be valid from before its first round key is read to the end of the packet.
    key_ok_q <= slots_valid_i[slot_o] && (key_ok_q || state_q == AadLength);
    if (step && takes_input) ended_q <= in_last_i;

    if (step) begin
      case (state_q)
        Command: begin
          {ticket_q, decrypt_q, slot_o} <= {in_data_i[31:16], in_data_i[8], in_data_i[4:0]};
          bad_framing_q <= |{in_data_i[15:9], in_data_i[7:5]};
          bad_tag_q <= 1'b0;
          state_q <= AadLength;
        end
        AadLength: begin
          aad_len_q <= in_data_i;
          state_q   <= TextLength;
        end
        TextLength: begin
          text_len_q <= in_data_i;
          index_q <= 2'd1;  // the nonce is three words
          state_q <= Nonce;
        end
        Nonce: begin
          nonce_q <= {nonce_q[63:0], in_word};
          index_q <= index_q + 2'd1;
          idle_q  <= !block_step;
        end
        HashKey, Lengths: index_q <= index_q + 2'd1;
        TagMask: begin
          index_q <= index_q + 2'd1;
          {left_q, more_q} <= {aad_len_q, |aad_len_q};
        end
        Aad, Text:
        if (body_done) begin
          {left_q, more_q} <= {text_len_q, |text_len_q};
          state_q <= state_q + 4'd1;
        end else begin
          // Past the end, the steps pad the block with zeros.
          index_q <= index_q + 2'd1;
          left_q[31:2] <= left_q[31:2] - 30'd1;
          more_q <= more_q && (|left_q[31:3] || left_q[2] && |left_q[1:0]);
        end
        Settle: state_q <= Tag;
        Tag: begin
          index_q <= index_q + 2'd1;
          if (decrypt_q && in_word != tag_word) bad_tag_q <= 1'b1;
        end
        Drain:
        if (ended_q) state_q <= Status;
        else bad_framing_q <= 1'b1;
        default: begin
          {idle_q, ended_q} <= 2'b10;
          state_q <= Command;
        end
      endcase
      if (block_step && !in_body) state_q <= state_q + 4'd1;
    end

    if (truncated) begin
      bad_framing_q <= 1'b1;
      index_q <= '0;
      state_q <= Status;
    end
    if (reset_i) begin
      {idle_q, ended_q, index_q} <= 4'b1000;
      state_q <= Command;
    end
  end
endmodule

`default_nettype wire
