`default_nettype none

// Finishes a row at a pair a cycle: adds noise and message, applies Compress (4.7) and ByteEncode
// (Algorithm 5), and hands the words to the store, which never refuses them.
module pq_mlkem_encoder (
    input wire clk,
    input wire rst,

    input wire        valid_i,
    input wire [23:0] pair_i,
    input wire        last_i,     // the row's last pair
    input wire        negate_i,
    input wire        with_addend_i,
    input wire        with_message_i,
    input wire [ 3:0] d_i,        // 1, 4, 5, 10, 11 or 12
    input wire [ 9:0] addr_i,     // of the row's first word
    input wire        compare_i,

    // One cycle after the pair that they belong to.
    input wire [23:0] addend_i,
    input wire [23:0] message_i,

    output logic        write_o,
    output logic        compare_o,
    output logic [ 9:0] write_addr_o,
    output logic [63:0] word_o,

    output logic [3:0] count_o,    // finished rows
    output logic [9:0] frontier_o  // the address after the last word written
);
  // The ceiling of 2^36 / q. For every x below q, x Reciprocal >> 24 is the floor of 2^12 x / q.
  localparam logic [35:0] Reciprocal = 36'd20642679;

  logic with_addend, with_message, negate;
  logic [3:0] rounding_d, joining_d, d;
  always_ff @(posedge clk) begin
    {with_addend, with_message} <= {with_addend_i, with_message_i};
    joining_d <= rounding_d;
    d <= joining_d;
  end
  pq_mlkem_delay #(.Width(1), .Cycles(2)) to_sum (.clk, .data_i(negate_i), .data_o(negate));
  pq_mlkem_delay #(.Width(4), .Cycles(4)) to_rounding (.clk, .data_i(d_i), .data_o(rounding_d));

  // Cycles 1 to 5. Each result sits at the top of its 12 bits, above bits that do not count.
  wire [11:0] rounded[2];
  for (genvar half = 0; half < 2; half++) begin : g_half
    logic [11:0] arrived, product, extra, sum, exact, fraction, result;
    assign rounded[half] = result;

    always_ff @(posedge clk) begin
      arrived <= pair_i[12*half+:12];
      product <= arrived;
      extra <= pq_mlkem_pkg::add(
          with_addend ? addend_i[12*half+:12] : '0, with_message ? message_i[12*half+:12] : '0
      );
      sum <= negate ? pq_mlkem_pkg::subtract(extra, product) : pq_mlkem_pkg::add(extra, product);
      exact <= sum;
      fraction <= 12'((36'(sum) * Reciprocal) >> 24);
      result <= rounding_d == 4'd12 ? exact : fraction + (12'h800 >> rounding_d);
    end
  end

  // Cycle 6.
  logic [23:0] bits;
  wire [11:0] even = rounded[0], odd = rounded[1];
  always_ff @(posedge clk) begin
    case (joining_d)
      4'd1: bits <= {22'd0, odd[11], even[11]};
      4'd4: bits <= {16'd0, odd[11:8], even[11:8]};
      4'd5: bits <= {14'd0, odd[11:7], even[11:7]};
      4'd10: bits <= {4'd0, odd[11:2], even[11:2]};
      4'd11: bits <= {2'd0, odd[11:1], even[11:1]};
      default: bits <= {odd, even};
    endcase
  end

  logic valid, last, compare;
  logic [9:0] row_addr;
  pq_mlkem_valid_delay #(.Cycles(6)) to_bits (.clk, .rst, .valid_i, .valid_o(valid));
  pq_mlkem_delay #(.Width(12), .Cycles(6)) job (
      .clk,
      .data_i({last_i, compare_i, addr_i}),
      .data_o({last, compare, row_addr})
  );

  // Cycle 7. A row is a whole number of words, so nothing is left over after its last pair.
  logic [63:0] partial;
  logic [4:0] offset;  // in units of two bits
  logic [5:0] words;
  logic row_done;
  wire [85:0] joined = {22'd0, partial} | 86'(bits) << {offset, 1'b0};
  wire [5:0] next_offset = {1'b0, offset} + {2'd0, d};

  always_ff @(posedge clk) begin
    write_o <= valid && next_offset[5];
    row_done <= valid && last;
    compare_o <= compare;
    write_addr_o <= row_addr + 10'(words);
    word_o <= joined[63:0];
    if (valid) begin
      offset  <= next_offset[4:0];
      partial <= next_offset[5] ? 64'(joined[85:64]) : joined[63:0];
      words   <= last ? '0 : words + 6'(next_offset[5]);
    end
    if (write_o) frontier_o <= write_addr_o + 10'd1;
    if (row_done) count_o <= count_o + 4'd1;
    if (rst) {write_o, row_done, offset, partial, words, frontier_o, count_o} <= '0;
  end
endmodule

`default_nettype wire
