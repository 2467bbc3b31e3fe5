// Holds what a Python's headers say of the fields that layout.go lists. It is only compiled to
// assembly, in which each figure appears as a line of text, so a cross compiler can do it too.
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#include <stddef.h>
#if PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#endif

#define FIGURE(name, value) __asm__ volatile("\n#figure " name " %c0\n" : : "i"(value))
#define FIELD(name, type, field) FIGURE(name, offsetof(type, field))

void figures(void) {
	FIELD("runtime.interpreters", _PyRuntimeState, interpreters.head);
	FIELD("runtime.mainThread", _PyRuntimeState, main_thread);
	FIELD("thread.next", PyThreadState, next);
	FIELD("thread.interpreter", PyThreadState, interp);
	FIELD("thread.pthread", PyThreadState, thread_id);
	FIELD("thread.serial", PyThreadState, id);
	FIELD("object.kind", PyObject, ob_type);
	FIELD("object.size", PyVarObject, ob_size);
	FIELD("object.bytes", PyBytesObject, ob_sval);
	FIELD("code.file", PyCodeObject, co_filename);
	FIELD("code.name", PyCodeObject, co_name);
	FIELD("code.firstLine", PyCodeObject, co_firstlineno);
	FIELD("code.stackSize", PyCodeObject, co_stacksize);
	FIELD("text.state", PyASCIIObject, state);
	FIGURE("text.ascii", sizeof(PyASCIIObject));
	FIGURE("text.compact", sizeof(PyCompactUnicodeObject));

#if PY_MINOR_VERSION <= 10
	FIELD("runtime.threads", PyInterpreterState, tstate_head);
	FIELD("thread.frame", PyThreadState, frame);
	FIELD("frame.previous", PyFrameObject, f_back);
	FIELD("frame.code", PyFrameObject, f_code);
	FIELD("frame.instruction", PyFrameObject, f_lasti);
	FIELD("frame.globals", PyFrameObject, f_globals);
	FIELD("frame.slots", PyFrameObject, f_localsplus);
	FIELD("code.locals", PyCodeObject, co_nlocals);
#else
	FIELD("runtime.threads", PyInterpreterState, threads.head);
	FIELD("thread.tid", PyThreadState, native_thread_id);
	FIELD("thread.top", PyThreadState, datastack_top);
	FIELD("frame.previous", _PyInterpreterFrame, previous);
	FIELD("frame.owner", _PyInterpreterFrame, owner);
	FIELD("frame.globals", _PyInterpreterFrame, f_globals);
	FIELD("frame.slots", _PyInterpreterFrame, localsplus);
	FIELD("code.locals", PyCodeObject, co_nlocalsplus);
	FIELD("code.firstTraceable", PyCodeObject, _co_firsttraceable);
	FIELD("code.instructions", PyCodeObject, co_code_adaptive);
#endif

#if PY_MINOR_VERSION == 9
	FIELD("code.lines", PyCodeObject, co_lnotab);
#else
	FIELD("code.lines", PyCodeObject, co_linetable);
#endif

#if PY_MINOR_VERSION == 11 || PY_MINOR_VERSION == 12
	FIELD("thread.frame", PyThreadState, cframe);
	FIELD("thread.cframeFrame", _PyCFrame, current_frame);
	FIELD("frame.code", _PyInterpreterFrame, f_code);
	FIELD("frame.instruction", _PyInterpreterFrame, prev_instr);
#elif PY_MINOR_VERSION >= 13
	FIELD("thread.frame", PyThreadState, current_frame);
	FIELD("frame.code", _PyInterpreterFrame, f_executable);
	FIELD("frame.instruction", _PyInterpreterFrame, instr_ptr);
#endif

#if PY_MINOR_VERSION == 9
	FIELD("frame.flag", PyFrameObject, f_executing);
#elif PY_MINOR_VERSION == 10
	FIELD("frame.flag", PyFrameObject, f_state);
#elif PY_MINOR_VERSION == 11
	FIELD("frame.flag", _PyInterpreterFrame, is_entry);
#else
	FIELD("code.version", PyCodeObject, co_version);
#endif

#if PY_MINOR_VERSION >= 11 && PY_MINOR_VERSION <= 13
	FIELD("frame.stackTop", _PyInterpreterFrame, stacktop);
#elif PY_MINOR_VERSION == 14 && defined(Py_GIL_DISABLED)
	FIELD("frame.copyIndex", _PyInterpreterFrame, tlbc_index);
	FIELD("code.copies", PyCodeObject, co_tlbc);
#endif
}
