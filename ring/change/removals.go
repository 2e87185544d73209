package change

// MostRemovals is how many of a ring's members the role node may remove at once.
func MostRemovals(members int) int { return max(1, members/3) }
