"""UI components and helpers shared by the pages."""
