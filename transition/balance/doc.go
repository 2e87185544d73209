// Package balance holds the rules of load: what a report may say, how reports
// add up, which load a change is placed by, and when an overload calls for a
// rebalance. It does no I/O and reads no clock. It keeps no reports either, and
// leaves the choice of partitions to ring/placement.
//
// NewReport checks what a reporter sent, and Sum adds a ring's reports up to a
// Sample. The leader shows its Balancer one sample a period, and submits the
// rebalance that it may get back.
package balance
