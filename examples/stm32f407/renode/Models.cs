// What Renode's STM32F4 lacks for the checks: faults to inject, a converter, and a cable to the host.
// Registers are RM0090's. Each model says what it sees on standard output, after "board: ".
using System;
using System.Linq;
using System.Net;
using System.Net.Sockets;
using System.Reflection;
using System.Threading;
using Antmicro.Renode.Core;
using Antmicro.Renode.Network;
using Antmicro.Renode.Peripherals.Bus;
using Antmicro.Renode.Peripherals.Memory;
using Antmicro.Renode.Peripherals.Network;
using Antmicro.Renode.Time;

namespace Antmicro.Renode.Peripherals.Pqlink
{
    public abstract class Model : IDoubleWordPeripheral, IKnownSize
    {
        public abstract uint ReadDoubleWord(long offset);
        public abstract void WriteDoubleWord(long offset, uint value);
        public abstract void Reset();
        public virtual long Size => 0x400;

        public void Say(string words) => Console.WriteLine("\nboard: " + words);
    }

    // Section 24. After each start it gives ten words, and then the next error that was asked for.
    public class Generator : Model
    {
        public int SeedErrors { get; set; }
        public int ClockErrors { get; set; }

        public override uint ReadDoubleWord(long offset)
        {
            if(offset == 0)
            {
                return enabled ? Enable : 0;
            }
            // The ready flag stays up after an error, as if a word had been waiting.
            if(offset == 4)
            {
                return (enabled ? Ready : 0) | latched;
            }
            if(!enabled || latched != 0 || mustRestart)
            {
                Say("VIOLATION: a word was read from a generator that is off or has failed");
            }
            if(++words == 10 && SeedErrors > 0)
            {
                SeedErrors--;
                latched = SeedError;
                mustRestart = true;
                Say("seed error");
            }
            else if(words == 10 && ClockErrors > 0)
            {
                ClockErrors--;
                latched = ClockError;
                Say("clock error");
            }
            return (uint)noise.NextInt64();
        }

        public override void WriteDoubleWord(long offset, uint value)
        {
            if(offset == 4)
            {
                latched &= value;
            }
            else if(offset == 0 && !(enabled = (value & Enable) != 0))
            {
                mustRestart = false;
                words = 0;
            }
        }

        public override void Reset()
        {
            WriteDoubleWord(0, 0);
            latched = 0;
        }

        private const uint Enable = 1 << 2, Ready = 1, ClockError = 1 << 5, SeedError = 1 << 6;
        private readonly Random noise = new Random();
        private bool enabled, mustRestart;
        private uint latched, words;
    }

    // Section 13. A conversion ends at once. VDDA is 3 V, so counts are a tenth above the calibration's.
    [AllowedTranslations(AllowedTranslation.WordToDoubleWord)]
    public class Converter : Model
    {
        public uint Sensor { get; set; }

        public override uint ReadDoubleWord(long offset)
        {
            const uint Started = 1 << 4, Ended = 1 << 1, Reference = 1650;
            var channel = registers[0x34 / 4] & 0x1F;
            return offset == 0 ? Started | Ended
                : offset != 0x4C ? registers[offset / 4]
                : channel == 16 ? Sensor
                : channel == 17 ? Reference : 0;
        }

        public override void WriteDoubleWord(long offset, uint value) => registers[offset / 4] = value;

        public override void Reset() => Array.Clear(registers);

        private readonly uint[] registers = new uint[0x100];
    }

    // Section 3. Renode's own model has other sector sizes. Writes go straight to the memory.
    public class FlashController : Model
    {
        public FlashController(IMachine machine, MappedMemory flash)
        {
            this.machine = machine;
            this.flash = flash;
        }

        // The power fails half way through erasing this sector, and stays off until `start`.
        public int CutPowerInSector { get; set; } = -1;

        public void Save(string path) => System.IO.File.WriteAllBytes(path, flash.ReadBytes(0, (int)flash.Size));

        public override uint ReadDoubleWord(long offset) => offset == 0 ? access : offset == 0x10 ? control : 0;

        public override void WriteDoubleWord(long offset, uint value)
        {
            const uint SecondKey = 0xCDEF89AB, SectorErase = 1 << 1, Start = 1 << 16;
            if(offset == 0)
            {
                access = value;
            }
            else if(offset == 4 && value == SecondKey)
            {
                control &= ~Lock;
            }
            else if(offset == 0x10 && (control & Lock) == 0)
            {
                control = value & ~Start;
                if((value & Start) != 0 && (value & SectorErase) != 0)
                {
                    Erase((int)(value >> 3) & 0xF);
                }
            }
        }

        public override void Reset()
        {
            control = Lock;
            Say("reset");
        }

        private void Erase(int sector)
        {
            var start = SectorKiB.Take(sector).Sum() * 1024;
            var size = SectorKiB[sector] * 1024;
            if(sector == CutPowerInSector)
            {
                CutPowerInSector = -1;
                size /= 2;
                // The core must not run on to the end of its time slice.
                var cpu = machine.SystemBus.GetCPUs().Single();
                cpu.IsHalted = true;
                machine.LocalTimeSource.ExecuteInNearestSyncedState(_ => new Thread(() =>
                {
                    EmulationManager.Instance.CurrentEmulation.PauseAll();
                    machine.Reset();
                    cpu.IsHalted = false;
                    Say("power cut");
                }).Start());
            }
            flash.WriteBytes(start, Enumerable.Repeat((byte)0xFF, size).ToArray());
        }

        private const uint Lock = 1u << 31;
        private static readonly int[] SectorKiB = { 16, 16, 16, 16, 64, 128, 128, 128, 128, 128, 128, 128 };
        private readonly IMachine machine;
        private readonly MappedMemory flash;
        private uint access, control = Lock;
    }

    // Renode's MAC, with the PHY's clock and a cable that carries each frame in a loopback datagram.
    public class Ethernet : Model
    {
        public Ethernet(IMachine machine, SynopsysEthernetMAC mac)
        {
            this.machine = machine;
            this.mac = mac;
        }

        public bool HasClock { get; set; } = true;

        public void Plug(int port)
        {
            var cable = new UdpClient(new IPEndPoint(IPAddress.Loopback, 0));
            cable.Connect(IPAddress.Loopback, port);
            mac.FrameReady += frame => cable.Send(frame.Bytes, frame.Bytes.Length);
            new Thread(() =>
            {
                for(IPEndPoint from = null; ;)
                {
                    if(EthernetFrame.TryCreateEthernetFrame(cable.Receive(ref from), true, out var frame))
                    {
                        machine.HandleTimeDomainEvent(mac.ReceiveFrame, frame, false);
                    }
                }
            }) { IsBackground = true }.Start();
        }

        // Section 33.8.4: the DMA's reset ends only once every clock of the MAC runs.
        public override uint ReadDoubleWord(long offset) => mac.ReadDoubleWord(offset) | (offset == BusMode && !HasClock ? 1u : 0);

        public override void WriteDoubleWord(long offset, uint value)
        {
            mac.WriteDoubleWord(offset, value);
            if(offset == TransmitList)
            {
                // The model would wrap the transmit ring to the receive ring's address.
                var ringStart = mac.GetType().GetField("dmaTransmitDescriptorListAddressBegin", BindingFlags.NonPublic | BindingFlags.Instance);
                ringStart.SetValue(mac, value);
            }
        }

        // The model's own reset keeps DMASR and the interrupt line, which the chip clears (section 33.8.4).
        public override void Reset()
        {
            mac.Reset();
            mac.WriteDoubleWord(Status, uint.MaxValue);
        }

        public override long Size => mac.Size;

        private const long BusMode = 0x1000, TransmitList = 0x1010, Status = 0x1014;
        private readonly IMachine machine;
        private readonly SynopsysEthernetMAC mac;
    }
}
