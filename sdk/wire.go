package sdk

import (
	"github.com/cordon/cordon/sdk/backendpb"
	"github.com/cordon/cordon/sdk/policy"
)

func encodeRequest(backend string, r Request) *backendpb.Request {
	return &backendpb.Request{
		Backend: backend, Options: r.Options, Hold: each(r.Hold, toString), Wraps: r.Wraps,
		FirstFd: int32(r.FirstFD), ReportFd: int32(r.ReportFD),
		Policy: &backendpb.Policy{
			Paths: each(r.Policy.Paths, encodeRule),
			Links: each(r.Policy.Links, func(l policy.Link) *backendpb.Link {
				return &backendpb.Link{Path: []byte(l.Path), Target: []byte(l.Target)}
			}),
			HostNetwork: r.Policy.HostNetwork,
			Ports: each(r.Policy.Ports, func(p policy.Port) *backendpb.Port {
				return &backendpb.Port{Inside: uint32(p.Inside), Host: uint32(p.Host)}
			}),
			Published:     each(r.Policy.Published, func(port uint16) uint32 { return uint32(port) }),
			Sockets:       each(r.Policy.Sockets, toBytes),
			HideProcesses: r.Policy.HideProcesses,
		},
	}
}

func decodeRequest(m *backendpb.Request) Request {
	p := m.GetPolicy()
	return Request{
		Options: m.GetOptions(), Hold: each(m.GetHold(), toFeature), Wraps: m.GetWraps(),
		FirstFD: int(m.GetFirstFd()), ReportFD: int(m.GetReportFd()),
		Policy: policy.Policy{
			Paths: each(p.GetPaths(), decodeRule),
			Links: each(p.GetLinks(), func(l *backendpb.Link) policy.Link {
				return policy.Link{Path: string(l.GetPath()), Target: string(l.GetTarget())}
			}),
			HostNetwork: p.GetHostNetwork(),
			Ports: each(p.GetPorts(), func(p *backendpb.Port) policy.Port {
				return policy.Port{Inside: uint16(p.GetInside()), Host: uint16(p.GetHost())}
			}),
			Published:     each(p.GetPublished(), func(port uint32) uint16 { return uint16(port) }),
			Sockets:       each(p.GetSockets(), toString),
			HideProcesses: p.GetHideProcesses(),
		},
	}
}

func encodeLaunch(l Launch) *backendpb.Launch {
	return &backendpb.Launch{
		Argv: each(l.Argv, toBytes), Env: each(l.Env, toBytes), Files: l.Files, Provides: each(l.Provides, encodeRule),
		Gaps: each(l.Gaps, func(g Gap) *backendpb.Gap {
			return &backendpb.Gap{Path: []byte(g.Path), Feature: string(g.Feature), Changing: g.Changing, Reason: g.Reason}
		}),
	}
}

func decodeLaunch(m *backendpb.Launch) Launch {
	return Launch{
		Argv: each(m.GetArgv(), toString), Env: each(m.GetEnv(), toString), Files: m.GetFiles(),
		Provides: each(m.GetProvides(), decodeRule),
		Gaps: each(m.GetGaps(), func(g *backendpb.Gap) Gap {
			return Gap{Path: string(g.GetPath()), Feature: policy.Feature(g.GetFeature()), Changing: g.GetChanging(), Reason: g.GetReason()}
		}),
	}
}

func encodeRule(r policy.Rule) *backendpb.Rule {
	return &backendpb.Rule{Path: []byte(r.Path), Access: backendpb.Access(r.Access), Kind: backendpb.Kind(r.Kind)}
}

// decodeRule reads a value that it does not know as the narrowest.
func decodeRule(m *backendpb.Rule) policy.Rule {
	rule := policy.Rule{Path: string(m.GetPath())}
	if _, known := backendpb.Access_name[int32(m.GetAccess())]; known {
		rule.Access = policy.Access(m.GetAccess())
	}
	if _, known := backendpb.Kind_name[int32(m.GetKind())]; known {
		rule.Kind = policy.Kind(m.GetKind())
	}
	return rule
}

func each[From, To any](list []From, convert func(From) To) []To {
	var converted []To
	for _, item := range list {
		converted = append(converted, convert(item))
	}
	return converted
}

func toString[T ~string | ~[]byte](text T) string { return string(text) }
func toBytes(text string) []byte                  { return []byte(text) }
func toFeature(name string) policy.Feature        { return policy.Feature(name) }
