"""The offline framework of Li et al.: strategies of ad choice side by side on the same page views."""
