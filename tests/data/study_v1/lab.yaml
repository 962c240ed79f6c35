image: lab.pgm
resolution: 0.25
occupied_thresh: 0.65
free_thresh: 0.196
