package testenv

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Listeners gives the addresses at which the process accepts TCP connections. It reads /proc, so it works only on Linux.
func (p *Process) Listeners() ([]netip.AddrPort, error) {
	dir := fmt.Sprint("/proc/", p.PID())
	descriptors, err := os.ReadDir(filepath.Join(dir, "fd"))
	if err != nil {
		return nil, fmt.Errorf("listing the sockets of %s: %w", p.Name, err)
	}
	open := map[string]bool{}
	for _, descriptor := range descriptors {
		// A descriptor may have been closed since it was listed.
		if target, err := os.Readlink(filepath.Join(dir, "fd", descriptor.Name())); err == nil {
			open[target] = true
		}
	}
	var listeners []netip.AddrPort
	for _, protocol := range []string{"tcp", "tcp6"} {
		table, err := os.ReadFile(filepath.Join(dir, "net", protocol))
		// A kernel without IPv6 has no table for it.
		if err != nil && (protocol == "tcp" || !os.IsNotExist(err)) {
			return nil, err
		}
		for line := range strings.Lines(string(table)) {
			const local, state, inode, listening = 1, 3, 9, "0A"
			fields := strings.Fields(line)
			if len(fields) <= inode || fields[state] != listening || !open["socket:["+fields[inode]+"]"] {
				continue
			}
			address, err := parseSocketAddress(fields[local])
			if err != nil {
				return nil, err
			}
			listeners = append(listeners, address)
		}
	}
	return listeners, nil
}

// parseSocketAddress reads the kernel's hexadecimal form, in which each 32-bit word is in the machine's byte order.
func parseSocketAddress(text string) (netip.AddrPort, error) {
	hostText, portText, _ := strings.Cut(text, ":")
	host, hostErr := hex.DecodeString(hostText)
	port, portErr := strconv.ParseUint(portText, 16, 16)
	if hostErr != nil || portErr != nil || len(host) != 4 && len(host) != 16 {
		return netip.AddrPort{}, fmt.Errorf("%q is not a socket's address", text)
	}
	for word := range slices.Chunk(host, 4) {
		binary.NativeEndian.PutUint32(word, binary.BigEndian.Uint32(word))
	}
	address, _ := netip.AddrFromSlice(host)
	return netip.AddrPortFrom(address.Unmap(), uint16(port)), nil
}
