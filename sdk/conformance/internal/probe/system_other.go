//go:build !linux

package probe

func systemOperations() map[Op]operation { return nil }
