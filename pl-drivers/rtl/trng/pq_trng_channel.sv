`default_nettype none

// One ring with its sampler, alarm, frequency counter, raw FIFO and page of registers.
module pq_trng_channel #(
    parameter int Stages = 5
) (
    input wire clk_i,
    input wire reset_i,

    input  wire         write_i,
    input  wire  [ 7:0] write_addr_i,
    input  wire  [15:0] write_data_i,
    input  wire         read_i,
    input  wire  [ 7:0] read_addr_i,
    output logic [31:0] read_data_o,

    // To the pooling stage.
    output logic healthy_o,
    output logic strobe_o,
    output logic sample_o
);
  localparam logic [7:0]
      Status = 8'h00, Data = 8'h04, Clear = 8'h08, Control = 8'h0c, Interval = 8'h10,
      Backoff = 8'h14, Cutoff = 8'h18, Frequency = 8'h1c;
  localparam logic [1:0] Live = 2'd0, Pattern = 2'd1;  // any other source is constant

  logic stopped_q, adaptive_q, alarm_q;
  logic [1:0] source_q;
  logic [15:0] interval_q, cutoff_q;
  logic [6:0] pattern_q;

  logic level, slow, repeated, measured, overflow;
  logic [2:0] backoff;
  logic [13:0] edges;
  logic [31:0] word;
  logic [6:0] words;

  wire clear = write_i && write_addr_i == Clear;
  assign sample_o  = source_q == Live ? level : source_q == Pattern && pattern_q[6];
  assign healthy_o = !stopped_q && !alarm_q && source_q == Live;

  pq_trng_ring #(.Stages(Stages)) u_ring (
      .clk_i,
      .enable_i(!stopped_q),
      .sample_o(level),
      .slow_o  (slow)
  );

  pq_trng_sampler u_sampler (
      .clk_i,
      .clear_i(stopped_q),
      .interval_i(interval_q),
      .adaptive_i(adaptive_q),
      .set_backoff_i(reset_i || write_i && write_addr_i == Backoff),
      .backoff_i(reset_i ? '0 : write_data_i[2:0]),
      .bit_i(sample_o),
      .strobe_o,
      .backoff_o(backoff)
  );

  pq_trng_repetition u_repetition (
      .clk_i,
      .clear_i(stopped_q),
      .valid_i(strobe_o),
      .bit_i(sample_o),
      .cutoff_i(cutoff_q),
      .failed_o(repeated)
  );

  pq_trng_frequency u_frequency (
      .clk_i,
      .clear_i(stopped_q),
      .signal_i(slow),
      .edges_o(edges),
      .measured_o(measured)
  );

  // The alarm also throws away what came before it, since the failure began earlier.
  pq_trng_fifo u_fifo (
      .clk_i,
      .clear_i(stopped_q || alarm_q || clear && write_data_i[0]),
      .valid_i(strobe_o),
      .bit_i(sample_o),
      .word_o(word),
      .pop_i(read_i && read_addr_i == Data),
      .level_o(words),
      .overflow_o(overflow)
  );

  always_comb begin
    case (read_addr_i)
      Status:
      read_data_o = {8'(Stages), 11'd0, source_q != Live, !stopped_q, 1'b0, alarm_q, overflow, 1'b0, words};
      Data: read_data_o = word;
      Control: read_data_o = {28'd0, source_q, adaptive_q, !stopped_q};
      Interval: read_data_o = {16'd0, interval_q};
      Backoff: read_data_o = {29'd0, backoff};
      Cutoff: read_data_o = {16'd0, cutoff_q};
      Frequency: read_data_o = {measured, 17'd0, edges};
      default: read_data_o = '0;
    endcase
  end

  always_ff @(posedge clk_i) begin
    if (write_i && write_addr_i == Control) begin
      stopped_q  <= !write_data_i[0];
      adaptive_q <= write_data_i[1];
      // Stopping empties the FIFO, so no test pattern is left behind in a live one.
      if (stopped_q) source_q <= write_data_i[3:2];
    end
    if (write_i && write_addr_i == Interval) interval_q <= write_data_i;
    if (write_i && write_addr_i == Cutoff) cutoff_q <= write_data_i;

    // The self-test's pattern: x^7 + x^6 + 1, from all ones.
    if (stopped_q) pattern_q <= '1;
    else if (strobe_o) pattern_q <= {pattern_q[5:0], pattern_q[6] ^ pattern_q[5]};

    if (!stopped_q && (repeated || measured && edges == '0)) alarm_q <= 1'b1;
    else if (clear && write_data_i[1]) alarm_q <= 1'b0;

    if (reset_i) begin
      {stopped_q, adaptive_q, alarm_q, source_q} <= {3'b100, Live};
      {interval_q, cutoff_q} <= '1;
    end
  end
endmodule

`default_nettype wire
