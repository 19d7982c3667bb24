// The C face of one Verilated core. Its structs mirror those of src/pins.rs and src/verilated.rs.
// It is compiled after the model's own sources, with PQ_MODEL and PQ_ENTRY defined.

#include <cstdint>
#include <cstring>
#include <memory>

namespace {

struct Beat {
    uint8_t data[16];
    uint16_t keep;
    bool last, valid;
};

struct Inputs {
    uint32_t address, wdata;
    uint8_t wstrb;
    bool awvalid, wvalid, bready, arvalid, rready, reset, tready;
    Beat beat;
};

struct Outputs {
    uint32_t rdata;
    uint8_t bresp;
    bool awready, wready, bvalid, arready, rvalid, irq, tready;
    Beat beat;
};

struct Instance {
    VerilatedContext context;
    std::unique_ptr<PQ_MODEL> top;
};

template <class Top> constexpr size_t stream_bytes() {
    if constexpr (requires(Top t) { t.s_axis_tdata; }) {
        return sizeof(std::declval<Top>().s_axis_tdata);
    }
    return 0;
}

template <class Top> void cycle(Top& top, const Inputs& in, Outputs& out) {
    constexpr size_t bytes = stream_bytes<Top>();
    static_assert(bytes <= sizeof(Beat::data));

    top.aresetn = !in.reset;
    top.s_axi_awaddr = top.s_axi_araddr = in.address;
    top.s_axi_awvalid = in.awvalid;
    top.s_axi_wdata = in.wdata;
    top.s_axi_wstrb = in.wstrb;
    top.s_axi_wvalid = in.wvalid;
    top.s_axi_bready = in.bready;
    top.s_axi_arvalid = in.arvalid;
    top.s_axi_rready = in.rready;
    if constexpr (bytes != 0) {
        std::memcpy(&top.s_axis_tdata, in.beat.data, bytes);
        if constexpr (requires { top.s_axis_tkeep; }) top.s_axis_tkeep = in.beat.keep;
        top.s_axis_tlast = in.beat.last;
        top.s_axis_tvalid = in.beat.valid;
        top.m_axis_tready = in.tready;
    }
    top.aclk = 0;
    top.eval();

    out.awready = top.s_axi_awready;
    out.wready = top.s_axi_wready;
    out.bresp = top.s_axi_bresp;
    out.bvalid = top.s_axi_bvalid;
    out.arready = top.s_axi_arready;
    out.rdata = top.s_axi_rdata;
    out.rvalid = top.s_axi_rvalid;
    if constexpr (requires { top.irq; }) out.irq = top.irq;
    if constexpr (bytes != 0) {
        std::memcpy(out.beat.data, &top.m_axis_tdata, bytes);
        out.beat.keep = (1u << bytes) - 1;
        if constexpr (requires { top.m_axis_tkeep; }) out.beat.keep = top.m_axis_tkeep;
        out.beat.last = top.m_axis_tlast;
        out.beat.valid = top.m_axis_tvalid;
        out.tready = top.s_axis_tready;
    }
    top.aclk = 1;
    top.eval();
}

struct Model {
    Instance* (*create)();
    void (*destroy)(Instance*);
    void (*cycle)(Instance*, const Inputs*, Outputs*);
    size_t stream_bytes;
};

Instance* create() {
    auto* instance = new Instance;
    instance->context.threads(1);
    // Registers power up as garbage, so that a missing reset shows.
    instance->context.randReset(2);
    instance->context.randSeed(1);
    instance->top = std::make_unique<PQ_MODEL>(&instance->context);
    return instance;
}

}  // namespace

extern "C" const Model PQ_ENTRY = {
    create,
    [](Instance* instance) {
        Verilated::threadContextp(&instance->context);
        delete instance;
    },
    [](Instance* instance, const Inputs* in, Outputs* out) {
        Verilated::threadContextp(&instance->context);
        cycle(*instance->top, *in, *out);
    },
    stream_bytes<PQ_MODEL>(),
};
