package tracer

// state is where a session stands with its windows.
type state string

const (
	idle      state = "idle"      // no window is open
	armed     state = "armed"     // nsys waits for the program to open its range
	sampling  state = "sampling"  // a default window is open
	recording state = "recording" // a window that the user chose is open
	finishing state = "finishing" // the job is being ended, and this window is its last
	retired   state = "retired"   // no further window will open
	ended     state = "ended"     // nsys has gone
)

// event is something that may call for a change.
type event string

const (
	windowDue     event = "a window is due"
	windowOver    event = "the window's time is over"
	boundReached  event = "the window has reached a bound on its size"
	rangeBegan    event = "the program has opened its range"
	rangeSaved    event = "nsys has saved the range"
	captureAsked  event = "gpuwrap capture asks for a window"
	leaseEnded    event = "the counter lease has ended"
	memoryFilling event = "memory is filling so fast that a save must begin"
	memoryLow     event = "there is just enough memory left to save"
	terminated    event = "the job has had SIGTERM"
	nsysDied      event = "nsys has died"
	workloadEnded event = "the workload has ended"
)

// action is one step of the answer to an event.
type action string

const (
	openDue       action = "open the window that is due"
	openCapture   action = "open a window for the capture"
	refuseCapture action = "refuse the capture"
	noteOpened    action = "note that the window has opened"
	noteSaved     action = "note that the window is saved"
	save          action = "save the window"
	resumeLater   action = "open the start window again once memory is calm"
	dropCounters  action = "leave the counters out from now on"
	rearm         action = "wait anew for the range"
	hurry         action = "save the window soon"
	retire        action = "open no more windows"
	turnAway      action = "let no more processes into nsys"
	endSession    action = "end the session"
)

// answers holds what each state does about the events that concern it.
var answers = map[state]map[event][]action{
	idle: {
		windowDue:    {openDue},
		captureAsked: {openCapture},
		leaseEnded:   {dropCounters},
		terminated:   {retire},
	},
	armed: {
		rangeBegan:   {noteOpened},
		rangeSaved:   {noteSaved},
		boundReached: {save},
		captureAsked: {refuseCapture},
		leaseEnded:   {dropCounters, rearm},
		terminated:   {hurry},
	},
	sampling: {
		windowOver:    {save},
		boundReached:  {save},
		memoryFilling: {resumeLater, save},
		// The capture is to hold just what was asked for.
		captureAsked: {save, openCapture},
		// DCGM cannot resume while nsys holds the counters.
		leaseEnded: {save, dropCounters},
		terminated: {hurry},
	},
	recording: {
		windowOver:    {save},
		boundReached:  {save},
		rangeSaved:    {noteSaved},
		memoryFilling: {save},
		captureAsked:  {refuseCapture},
		leaseEnded:    {save, dropCounters},
		terminated:    {hurry},
	},
	finishing: {
		windowOver:    {save},
		boundReached:  {save},
		rangeBegan:    {noteOpened},
		rangeSaved:    {noteSaved},
		memoryFilling: {save},
		captureAsked:  {refuseCapture},
		leaseEnded:    {save, dropCounters},
	},
	retired: {
		captureAsked: {refuseCapture},
	},
}

// decide returns what to do about an event, which is often nothing.
func decide(current state, happened event) []action {
	switch {
	case current == ended:
		return nil
	case happened != workloadEnded && happened != memoryLow && happened != nsysDied:
		return answers[current][happened]
	case !current.hasWindow():
		return []action{turnAway, endSession}
	case happened == workloadEnded:
		// A leftover daemon may be entering nsys, which a save should not meet.
		return []action{turnAway, save, endSession}
	}
	// Trouble cannot wait for that.
	return []action{save, turnAway, endSession}
}

func (s state) hasWindow() bool {
	return s == armed || s == sampling || s == recording || s == finishing
}
