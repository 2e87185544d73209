package coordinator

// Leap lets the fuzzer settle a ring without a store.
var Leap = leap
