`default_nettype none

// Turns 4 d words of the store into a polynomial, at a pair a cycle: ByteDecode (Algorithm 6) and
// Decompress (4.8), or SamplePolyCBD (Algorithm 8) with d = 2 eta.
//
// The pairs come without a gap if every read is granted. A job's description must hold from
// `start_i` to `done_o`.
module pq_mlkem_decoder (
    input wire clk,
    input wire rst,

    input  wire        start_i,
    input  wire  [9:0] addr_i,
    input  wire  [3:0] d_i,          // 1, 4, 5, 6, 10, 11 or 12
    input  wire        binomial_i,
    input  wire  [1:0] target_i,
    output logic       done_o,
    output logic       working_o,
    output logic       unreduced_o,  // a 12-bit coefficient was not below q; holds until reset

    output logic        read_o,
    output logic [ 9:0] read_addr_o,
    input  wire         read_granted_i,
    input  wire  [63:0] word_i,

    output logic        valid_o,
    output logic [ 1:0] target_o,
    output logic [23:0] pair_o
);
  // A window slides over two words. It crosses into `ahead` at most every other cycle, which is
  // just the time that a read takes. The last read goes past the end, and is not used.
  logic [63:0] current, ahead;
  logic active, have_current, have_ahead, word_due;
  logic [4:0] offset;  // in units of two bits
  logic [6:0] index;
  logic [3:0] d;

  wire [5:0] next_offset = {1'b0, offset} + {2'd0, d};
  wire emit = active && have_current && (have_ahead || !next_offset[5]);
  wire slide = active && have_ahead && (!have_current || next_offset[5]);
  assign read_o = slide || active && !have_ahead && !word_due;
  assign done_o = emit && &index;
  assign working_o = active;

  always_ff @(posedge clk) begin
    word_due <= read_o && read_granted_i;
    if (read_o && read_granted_i) read_addr_o <= read_addr_o + 10'd1;
    if (word_due) {have_ahead, ahead} <= {1'b1, word_i};
    if (slide) {have_current, have_ahead, current} <= {2'b10, ahead};
    if (emit) {index, offset} <= {index + 7'd1, next_offset[4:0]};
    if (done_o) active <= 1'b0;
    if (start_i) {active, read_addr_o, d} <= {1'b1, addr_i, d_i};
    if (start_i || rst) {have_current, have_ahead, word_due, offset, index} <= '0;
    if (rst) {active, current, ahead} <= '0;
  end

  // The two fields, each moved to the top of 12 bits. There Decompress is the same for every d.
  logic [23:0] window, fields;
  always_ff @(posedge clk) begin
    window <= 24'({ahead[21:0], current} >> {offset, 1'b0});
    case (d)
      4'd1: fields <= {window[1], 11'd0, window[0], 11'd0};
      4'd4: fields <= {window[7:4], 8'd0, window[3:0], 8'd0};
      4'd5: fields <= {window[9:5], 7'd0, window[4:0], 7'd0};
      4'd6: fields <= {window[11:6], 6'd0, window[5:0], 6'd0};
      4'd10: fields <= {window[19:10], 2'd0, window[9:0], 2'd0};
      4'd11: fields <= {window[21:11], 1'd0, window[10:0], 1'd0};
      default: fields <= window;
    endcase
  end

  logic fields_valid, whole, binomial, eta3;
  logic [1:0] target;
  pq_mlkem_valid_delay #(.Cycles(2)) to_fields (.clk, .rst, .valid_i(emit), .valid_o(fields_valid));
  pq_mlkem_delay #(.Width(5), .Cycles(2)) job (
      .clk,
      .data_i({d == 4'd12, binomial_i, d == 4'd6, target_i}),
      .data_o({whole, binomial, eta3, target})
  );

  function automatic logic [11:0] ones(input logic [2:0] bits);
    ones = {10'd0, bits[0] & bits[1] | bits[2] & (bits[0] | bits[1]), ^bits};
  endfunction

  logic [1:0] too_big;
  for (genvar half = 0; half < 2; half++) begin : g_half
    wire [11:0] field = fields[12*half+:12];
    wire [11:0] x = ones(eta3 ? field[8:6] : {1'b0, field[9:8]});
    wire [11:0] y = ones(eta3 ? field[11:9] : {1'b0, field[11:10]});
    wire [11:0] decompressed = 12'((24'(field) * 24'(pq_mlkem_pkg::Q) + 24'd2048) >> 12);
    assign too_big[half] = field >= 12'(pq_mlkem_pkg::Q);

    always_ff @(posedge clk) begin
      if (binomial) pair_o[12*half+:12] <= pq_mlkem_pkg::subtract(x, y);
      else if (whole) pair_o[12*half+:12] <= pq_mlkem_pkg::fold({1'b0, field});
      else pair_o[12*half+:12] <= decompressed;
    end
  end

  always_ff @(posedge clk) begin
    valid_o <= !rst && fields_valid;
    target_o <= target;
    unreduced_o <= !rst && (unreduced_o || fields_valid && whole && |too_big);
  end
endmodule

`default_nettype wire
