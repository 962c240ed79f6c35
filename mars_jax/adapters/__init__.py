"""Host-side ways in: the text tool, its servers, and other libraries' interfaces."""
