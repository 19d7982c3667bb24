`default_nettype none

// Counts an operation's cycles, and for each unit those in which it worked and those in which it
// had work left but could not do it. Counting stops when the total reaches 65,535.
module pq_mlkem_profile (
    input wire clk,
    input wire clear_i,
    input wire running_i,

    input wire [7:0] working_i,
    input wire [7:0] unfinished_i,

    output logic [15:0] activity_o,  // {stalled, busy}, as of the last cycle
    output logic [15:0] cycles_o,
    input  wire  [ 2:0] unit_i,
    output logic [31:0] counts_o     // {stalled, busy} of that unit
);
  wire counting = !(&cycles_o);

  always_ff @(posedge clk) begin
    activity_o <= running_i ? {unfinished_i & ~working_i, working_i} : '0;
    cycles_o   <= clear_i ? '0 : cycles_o + 16'(running_i && counting);
  end

  wire [31:0] counts[8];
  for (genvar unit = 0; unit < 8; unit++) begin : g_unit
    logic [15:0] busy, stalled;
    assign counts[unit] = {stalled, busy};

    always_ff @(posedge clk) begin
      if (activity_o[unit] && counting) busy <= busy + 16'd1;
      if (activity_o[8+unit] && counting) stalled <= stalled + 16'd1;
      if (clear_i) {stalled, busy} <= '0;
    end
  end
  assign counts_o = counts[unit_i];
endmodule

`default_nettype wire
