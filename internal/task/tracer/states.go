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

// action is one step that an event calls for.
type action string

const (
	openDue       action = "open the window that is due"
	openCapture   action = "open a window for the capture"
	refuseCapture action = "refuse the capture"
	noteOpened    action = "note that the window has opened"
	noteSaved     action = "note that the window is saved"
	save          action = "save the window"
	resumeLater   action = "open the start window again once memory is calm"
	awaitCalm     action = "open no window until memory is calm"
	dropCounters  action = "leave the counters out from now on"
	rearm         action = "wait anew for the range"
	saveSoon      action = "save the window soon"
	retire        action = "open no more windows"
	closeEntry    action = "let no more processes into nsys"
	endSession    action = "end the session"
)

// actionsByState holds what each state does about the events that concern it. The three
// events that end the session are left to decide.
var actionsByState = map[state]map[event][]action{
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
		terminated:   {saveSoon},
	},
	sampling: {
		windowOver:    {save},
		boundReached:  {save},
		memoryFilling: {resumeLater, save, awaitCalm},
		// A capture gets a window of its own, so that it holds just what was asked for.
		captureAsked: {save, openCapture},
		// DCGM cannot resume while nsys holds the counters.
		leaseEnded: {save, dropCounters},
		terminated: {saveSoon},
	},
	recording: {
		windowOver:    {save},
		boundReached:  {save},
		rangeSaved:    {noteSaved},
		memoryFilling: {save, awaitCalm},
		captureAsked:  {refuseCapture},
		leaseEnded:    {save, dropCounters},
		terminated:    {saveSoon},
	},
	finishing: {
		windowOver:    {save},
		boundReached:  {save},
		rangeBegan:    {noteOpened},
		rangeSaved:    {noteSaved},
		memoryFilling: {save, awaitCalm},
		captureAsked:  {refuseCapture},
		leaseEnded:    {save, dropCounters},
	},
	retired: {
		captureAsked: {refuseCapture},
	},
}

// decide returns what to do about an event, which is often nothing.
func decide(current state, what event) []action {
	switch {
	case current == ended:
		return nil
	case what != workloadEnded && what != memoryLow && what != nsysDied:
		return actionsByState[current][what]
	case !current.hasWindow():
		return []action{closeEntry, endSession}
	case what == workloadEnded:
		// A leftover daemon may be entering nsys, and should have finished before the save.
		return []action{closeEntry, save, endSession}
	}
	// With memory low or nsys dead, the save cannot wait for such a process.
	return []action{save, closeEntry, endSession}
}

func (s state) hasWindow() bool {
	return s == armed || s == sampling || s == recording || s == finishing
}
