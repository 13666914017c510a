package console

// filter follows the escape sequences in a sandbox's output. It notes whether pastes
// are to be bracketed, and spoils the two sequences that reach beyond the pane where
// the operator's config allows them: OSC 52, which reads and sets tmux's buffers and
// the clipboard, and tmux's passthrough to a watcher's terminal. It changes one byte
// of each, so nothing is ever held back.
type filter struct {
	wantsPaste bool

	state      state
	number     uint32 // wraps as tmux's does
	namesPaste bool
}

type state uint8

const (
	inText state = iota
	afterEscape
	inOSC
	inDCS
	inCSI
	inPrivateMode
)

const (
	bell, cancel, substitute, escape, del = 0x07, 0x18, 0x1a, 0x1b, 0x7f

	clipboardCommand = 52
	pasteMode        = 2004
)

func (f *filter) pass(output []byte) {
	for i, b := range output {
		switch {
		case b == escape:
			*f = filter{wantsPaste: f.wantsPaste, state: afterEscape}
		case f.state == inText:
		case b == cancel, b == substitute, b == bell && f.state == inOSC:
			f.state = inText
		case b >= ' ' && b < del: // tmux lets no other byte end a sequence
			output[i] = f.step(b)
		}
	}
}

func (f *filter) step(b byte) byte {
	was, isDigit := f.state, '0' <= b && b <= '9'
	if isDigit {
		f.number = f.number*10 + uint32(b-'0')
	}
	f.state = inText
	switch {
	case was == afterEscape && b == ']':
		f.state = inOSC
	case was == afterEscape && b == 'P', was == inDCS && b < '@':
		f.state = inDCS
	case was == afterEscape && b == '[':
		f.state = inCSI
	case was == afterEscape && b == 'c': // a full reset
		f.wantsPaste = false
	case was == inOSC && isDigit:
		if f.state = inOSC; f.number == clipboardCommand {
			f.number++
			return b + 1 // the digit is even
		}
	case was == inDCS && b == 't':
		return 'x'
	case was == inCSI && b == '?', was == inPrivateMode && isDigit:
		f.state = inPrivateMode
	case was == inPrivateMode:
		f.namesPaste, f.number = f.namesPaste || f.number == pasteMode, 0
		if b == ';' {
			f.state = inPrivateMode
		} else if f.namesPaste && (b == 'h' || b == 'l') {
			f.wantsPaste = b == 'h'
		}
	}
	return b
}
