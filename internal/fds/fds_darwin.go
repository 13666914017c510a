package fds

func markRange(int) bool { return false }
