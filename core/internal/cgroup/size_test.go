package cgroup

import "testing"

func TestParseSize(t *testing.T) {
	for text, want := range map[string]int64{
		"4GiB": 4 << 30, "4G": 4 << 30, "4g": 4 << 30, "4Gi": 4 << 30, " 512 MiB ": 512 << 20, "1.5GiB": 3 << 29,
		"4GB": 4e9, "64kb": 64e3, "2TiB": 2 << 40, "1000": 1000, "1000B": 1000,
	} {
		if got, err := ParseSize(text); err != nil || got != want {
			t.Errorf("%q gave %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "GiB", "-1G", "4 gigs", "4X", "1.2.3G", "1e9", "50%", "NaN", "4,5G", "99999999999T", "4é"} {
		if got, err := ParseSize(text); err == nil {
			t.Errorf("%q gave %d, and no error", text, got)
		}
	}
}
