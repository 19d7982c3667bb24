`default_nettype none

// One ring oscillator from LUT primitives, and its two crossings into the clock domain.
//
// The 7 series has the same two primitives (UG953), so this is its form too. Only the places differ.
// It has been routed by nextpnr, but has never run in Vivado or on a board. It needs the
// constraints in vivado/rings.tcl. In simulation ring/model/pq_trng_ring.sv takes its place.
(* keep_hierarchy = "yes" *)
module pq_trng_ring #(
    parameter int Stages = 5  // odd
) (
    input wire clk_i,
    input wire enable_i,

    // The ring's level at a recent clock edge.
    output logic sample_o,
    // The ring divided by 32: slow enough to count with a clock of 1/16 its frequency or more.
    output logic slow_o
);
  (* dont_touch = "yes" *) wire [Stages-1:0] ring;

  // A NAND and an even number of inverters.
  (* dont_touch = "yes" *)
  LUT2 #(.INIT(4'h7)) u_gate (
      .I0(ring[Stages-1]),
      .I1(enable_i),
      .O (ring[0])
  );
  for (genvar i = 1; i < Stages; i++) begin : g_stage
    (* dont_touch = "yes" *)
    LUT1 #(.INIT(2'h1)) u_inverter (
        .I0(ring[i-1]),
        .O (ring[i])
    );
  end

  // A ripple counter, so that only one flip-flop has to keep up with the ring. Its phase does not
  // matter, so it has no reset.
  wire [5:0] ripple;
  assign ripple[0] = ring[0];
  for (genvar i = 0; i < 5; i++) begin : g_ripple
    (* dont_touch = "yes" *) logic toggle_q = 1'b0;
    always_ff @(posedge ripple[i]) toggle_q <= !toggle_q;
    assign ripple[i+1] = toggle_q;
  end

  (* async_reg = "true" *) logic [1:0] sample_sync_q, slow_sync_q;
  always_ff @(posedge clk_i) begin
    sample_sync_q <= {sample_sync_q[0], ring[Stages-1]};
    slow_sync_q   <= {slow_sync_q[0], ripple[5]};
  end
  assign sample_o = sample_sync_q[1];
  assign slow_o   = slow_sync_q[1];
endmodule

`default_nettype wire
