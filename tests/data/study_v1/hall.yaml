image: hall.pgm
resolution: 0.5
occupied_thresh: 0.65
free_thresh: 0.196
