package placement

func (p *plan) inheritedQuotas(_ Request, fair []float64) (quotas, lean []float64) {
	lean = make([]float64, len(fair))
	for v := range lean {
		lean[v] = 1
	}
	return fair, lean
}

func (p *plan) balanceLoad(_, _ []float64) []string { return nil }
