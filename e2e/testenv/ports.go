package testenv

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"strconv"
	"sync"
)

const loopback = "127.0.0.1"

// The ports below firstPort include the defaults of Kubernetes' own programs.
const firstPort, lastPort = 11000, 65535

// reservations keeps a UDP socket open on the number of each port that was handed out. That leaves the TCP port free,
// tells every caller of FreePorts in any process that the number is taken, and ends with this process.
var reservations struct {
	sync.Mutex
	sockets []net.PacketConn
}

// FreePorts finds loopback ports that nothing listens on. While this process lives, no other call gets them, here or in
// another process. They lie outside the ephemeral range, so no outgoing connection takes one before its program starts.
func FreePorts(count int) ([]int, error) {
	low, high := ephemeralRange()
	const span = lastPort - firstPort + 1
	var ports []int
	var refusal error
	for i, start := 0, rand.IntN(span); i < span && len(ports) < count; i++ {
		port := firstPort + (start+i)%span
		if low <= port && port <= high {
			continue
		}
		if refusal = reserve(port); refusal == nil {
			ports = append(ports, port)
		}
	}
	if len(ports) < count {
		return nil, errors.Join(fmt.Errorf(
			"too few ports from %d up are free outside the ephemeral range %d-%d", firstPort, low, high), refusal)
	}
	return ports, nil
}

func reserve(port int) error {
	socket, err := net.ListenPacket("udp", Address(port))
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", Address(port))
	if err != nil {
		return errors.Join(err, socket.Close())
	}
	reservations.Lock()
	defer reservations.Unlock()
	reservations.sockets = append(reservations.sockets, socket)
	return listener.Close()
}

// ephemeralRange gives the ports that the kernel chooses from for outgoing connections. Where the kernel does not say,
// the range covers the defaults of both Linux and macOS.
func ephemeralRange() (low, high int) {
	text, _ := os.ReadFile("/proc/sys/net/ipv4/ip_local_port_range")
	if _, err := fmt.Sscan(string(text), &low, &high); err != nil {
		return 32768, lastPort
	}
	return low, high
}

// Address is the loopback address with this port.
func Address(port int) string {
	return net.JoinHostPort(loopback, strconv.Itoa(port))
}
