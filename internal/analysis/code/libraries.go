package code

// The names of Python's standard library, from 3.9 to 3.14, and of packages that jobs often use. They
// are strings, and not tables, so that they cost the wrapper nothing as it starts.
const (
	standardPackages = `asyncio collections compression concurrent ctypes curses dbm distutils email encodings ensurepip html http idlelib
		importlib json lib-dynload lib2to3 logging multiprocessing pathlib pydoc_data re sqlite3 string sysconfig tkinter tomllib unittest
		urllib venv wsgiref xml xmlrpc zipfile zoneinfo`

	standardModules = `abc aifc annotationlib argparse ast asynchat asyncore base64 bdb binhex bisect bz2 cProfile calendar cgi cgitb
		codecs codeop colorsys compileall configparser contextlib contextvars copy copyreg crypt csv dataclasses datetime decimal difflib
		dis doctest enum filecmp fileinput fnmatch fractions ftplib functools genericpath getopt getpass gettext glob graphlib gzip hashlib
		heapq hmac imaplib imghdr imp inspect io ipaddress keyword linecache locale lzma mailbox mailcap mimetypes modulefinder netrc nntplib
		ntpath nturl2path numbers opcode operator optparse os pathlib pdb pickle pickletools pipes pkgutil platform plistlib poplib posixpath
		pprint pstats pty py_compile pyclbr pydoc queue quopri random re reprlib rlcompleter runpy sched secrets selectors shelve shlex shutil
		signal site smtpd smtplib sndhdr socket socketserver sre_compile sre_constants sre_parse ssl stat statistics string stringprep struct
		subprocess sunau symtable sysconfig tabnanny tarfile telnetlib tempfile textwrap threading timeit token tokenize traceback tracemalloc
		tty types typing uu uuid warnings weakref webbrowser xdrlib zipapp zipfile zipimport`

	// ambiguousModules are standard too, but without a directory they are more likely the user's.
	ambiguousModules = `chunk cmd code formatter profile symbol test trace turtle wave`

	commonPackages = `torchvision torchaudio torchdata torchmetrics torchrec torch_geometric functorch tensordict transformers diffusers
		tokenizers safetensors huggingface_hub peft trl timm einops xformers flash_attn apex transformer_engine bitsandbytes fairscale vllm
		lightning_utilities jaxlib flax optax orbax keras scipy sklearn skimage pandas pyarrow polars h5py zarr xarray numba cupy nvidia
		PIL cv2 imageio albumentations kornia librosa soundfile av webdataset fsspec s3fs boto3 botocore requests urllib3 aiohttp google
		tqdm rich matplotlib sympy networkx yaml omegaconf pydantic click typer fire absl mlflow tensorboardX packaging filelock psutil dill
		cloudpickle multiprocess jinja2`
)
