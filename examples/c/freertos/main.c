// Telemetry from a FreeRTOS task, over lwIP. It dials, sends readings and rekeys, and then reports what
// each took and how deep every task's stack has been.
#define _DEFAULT_SOURCE

#include <string.h>

#include "../lwip.h"
#include "FreeRTOS.h"
#include "event_groups.h"
#include "mps2.h"
#include "netif.h"
#include "task.h"

#define TELEMETRY_STACK_WORDS 1536
// Above the tcpip thread, so that a handshake does not put a sample off.
#define TELEMETRY_PRIORITY 3
#define PERIOD_MS 100
#define READINGS 8
#define INSTRUCTIONS_PER_COUNT (1000000000 / MPS2_CLOCK_HZ)

enum { DELIVERED = 1, REKEYED = 2 };

extern uint8_t data_start[], data_end[], data_image[], bss_end[];
static EventGroupHandle_t news;

void board_deliver(const uint8_t *data, size_t len)
{
    (void)data;
    mps2_print_number("a command of ", len, " bytes\n");
}

void board_event(const pqlink_event *event, const char *words)
{
    if (event->outcome == PQLINK_OUTCOME_DELIVERED) {
        xEventGroupSetBits(news, DELIVERED);
        return;
    }
    mps2_print(words);
    mps2_print("\n");
    if (event->kind == PQLINK_EVENT_REKEYED)
        xEventGroupSetBits(news, REKEYED);
}

static void require(pqlink_status status)
{
    if (status != PQLINK_OK)
        mps2_fail(pqlink_status_text(status));
}

// The instructions of every task but the idle one. They wrap, so take differences.
static uint32_t busy(void)
{
    return (mps2_counter() - ulTaskGetIdleRunTimeCounter()) * INSTRUCTIONS_PER_COUNT;
}

// Waits for the event, and returns the instructions since `start`.
static uint32_t cost_until(EventBits_t event, uint32_t start)
{
    xEventGroupWaitBits(news, event, pdTRUE, pdTRUE, portMAX_DELAY);
    return busy() - start;
}

static uint32_t deliver_reading(unsigned sequence)
{
    const uint32_t start = busy();
    char reading[] = "sequence=00 temperature=+021.50\n";
    reading[9] = (char)('0' + sequence / 10 % 10);
    reading[10] = (char)('0' + sequence % 10);
    require(uplink_lwip_send(reading, sizeof reading - 1));
    return cost_until(DELIVERED, start);
}

// Not inlined, so that the key's text is off the stack before the link is set up.
__attribute__((noinline)) static void read_key(uint8_t psk[32])
{
    char text[128];
    if (pqlink_root_from_hex(psk, text, mps2_read_file("device.psk", text, sizeof text)) != PQLINK_OK)
        mps2_fail("cannot use device.psk. Make it with `pqlink keygen device.psk`");
    explicit_bzero(text, sizeof text);
}

static void report_memory(void)
{
    static TaskStatus_t tasks[4];
    for (UBaseType_t i = uxTaskGetSystemState(tasks, 4, NULL); i-- > 0;) {
        const size_t words = (size_t)(tasks[i].pxEndOfStack + 1 - tasks[i].pxStackBase);
        mps2_print(tasks[i].pcTaskName);
        mps2_print_number("_stack ", (words - tasks[i].usStackHighWaterMark) * sizeof(StackType_t), "\n");
    }
    mps2_print_number("static_ram ", (uintptr_t)bss_end - (uintptr_t)data_start, "\n");
    mps2_print_number("flash ", (uintptr_t)data_image + (uintptr_t)data_end - (uintptr_t)data_start, "\n");
}

static void telemetry(void *unused)
{
    (void)unused;
    const ip4_addr_t gateway = netif_wait_for_router();
    const pqlink_noise noise = mps2_noise();
    uint8_t psk[32];
    read_key(psk);
    require(uplink_lwip_start(psk, &noise, &gateway, mps2_gateway_port()));
    explicit_bzero(psk, sizeof psk);

    const uint32_t both = deliver_reading(0);
    uint32_t cipher = UINT32_MAX;
    TickType_t woken = xTaskGetTickCount();
    for (unsigned sequence = 1; sequence < READINGS; sequence++) {
        xTaskDelayUntil(&woken, pdMS_TO_TICKS(PERIOD_MS));
        const uint32_t cost = deliver_reading(sequence);
        cipher = cost < cipher ? cost : cipher;
    }
    xEventGroupClearBits(news, REKEYED);
    const uint32_t start = busy();
    require(uplink_lwip_rekey());
    const uint32_t kem = cost_until(REKEYED, start);
    deliver_reading(READINGS);

    mps2_print_number("cipher_instructions ", cipher, "\n");
    mps2_print_number("kem_instructions ", kem, "\n");
    mps2_print_number("both_instructions ", both, "\n");
    report_memory();
    mps2_exit(0);
}

void vApplicationIdleHook(void)
{
    __asm__ volatile("wfi");
}

void vApplicationStackOverflowHook(TaskHandle_t task, char *name)
{
    (void)task;
    mps2_print(name);
    mps2_fail(" overflowed its stack");
}

int main(void)
{
    news = xEventGroupCreate();
    if (news && xTaskCreate(telemetry, "telemetry", TELEMETRY_STACK_WORDS, NULL, TELEMETRY_PRIORITY, NULL) == pdPASS)
        vTaskStartScheduler();
    mps2_fail("no memory for the tasks");
}
