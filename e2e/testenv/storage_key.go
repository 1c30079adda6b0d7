package testenv

// UseTopologyKey gives a Central or Zonal driver a node label of its own for its places, as most cloud drivers have. Call it
// before there are nodes or volumes.
func (s *Storage) UseTopologyKey(key string) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.stopPod("")
	s.TopologyKey = key
	return s.startPod("")
}
