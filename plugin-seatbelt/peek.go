package seatbelt

import "github.com/cordon/cordon/sdk/role"

// peekRole prints hidden if it is refused its parent's command line.
const peekRole role.Role = "seatbelt-peek"

const hidden = "hidden"
